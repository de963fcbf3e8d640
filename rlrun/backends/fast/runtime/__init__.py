"""Compiling instructions, and running tapes of them."""
