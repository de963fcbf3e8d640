"""Keeps a run's data and work on a GPU: handles for arrays, a queue of ops, and CUDA graphs."""
