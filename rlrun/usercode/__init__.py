"""Finds the code that a config names, and keeps it and rlrun apart in one process."""
