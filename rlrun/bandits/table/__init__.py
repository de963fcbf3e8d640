"""A user's CSV file as a contextual bandit."""
