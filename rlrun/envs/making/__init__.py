"""From a recipe to a Gymnasium env or vector env."""
