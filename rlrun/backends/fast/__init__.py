"""The compiled CPU backend, for small networks. Nothing here imports torch."""
