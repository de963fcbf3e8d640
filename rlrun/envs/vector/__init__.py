"""A Gymnasium vector env, which steps all its copies in one call."""
