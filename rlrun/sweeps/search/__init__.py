"""Searches: Optuna suggests settings, and each trial becomes one job for each seed."""
