"""PettingZoo envs: turn-based games, and teams whose agents act at once."""
