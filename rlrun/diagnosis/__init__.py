"""Finds out why a run does not learn, from what it has seen and scored. It changes nothing."""
