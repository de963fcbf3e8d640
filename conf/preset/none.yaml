# The algorithm's plain defaults.
