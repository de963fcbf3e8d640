"""The compiled CPU backend, for small MLPs. Nothing here imports torch."""
