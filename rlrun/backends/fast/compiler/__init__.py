"""Turns a graph of ops, and its gradients, into a tape."""
