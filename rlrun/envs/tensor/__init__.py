"""Batched simulators that give torch tensors or JAX arrays, perhaps on a GPU."""
