"""Copies of a Gymnasium env, in subprocesses."""
