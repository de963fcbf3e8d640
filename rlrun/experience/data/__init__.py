"""Recorded steps: reading them, checking them against an env, and putting them in a buffer."""
