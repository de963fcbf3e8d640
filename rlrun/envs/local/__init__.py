"""Copies of a Gymnasium env, in this process."""
