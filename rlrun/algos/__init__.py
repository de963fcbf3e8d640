"""The algorithms: one file each, with its settings, its loss and its update."""
