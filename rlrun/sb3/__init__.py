"""Reads the models of Stable-Baselines3 (SB3) and the settings of its Zoo. It runs no code of
theirs, and needs neither installed."""
