"""Playing seeded episodes to score a policy, keeping the best one, and filming it."""
