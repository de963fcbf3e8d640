"""From YAML groups and overrides to a checked config."""
