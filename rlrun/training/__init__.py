"""A run in progress. `loop` learns, and `run` pauses it for callbacks, logs and checkpoints."""
