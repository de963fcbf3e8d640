"""Compiled samplers, which give the batches that the NumPy ones do."""
