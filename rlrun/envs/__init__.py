"""Making envs, and turning what they return into checked arrays."""
