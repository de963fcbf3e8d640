"""Learners: `torch` is the reference, and `fast` is compiled for small networks."""
