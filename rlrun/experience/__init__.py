"""Gathering transitions, and storing them."""
