"""Contextual bandits: the linear algorithms, their policy, and simulated and tabular envs."""
