"""Compiled envs: the user's own, and Gymnasium's classic control."""
