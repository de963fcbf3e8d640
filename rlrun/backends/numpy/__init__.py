"""The linear bandits, which need neither torch nor a compiler."""
