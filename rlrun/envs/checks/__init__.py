"""What is found out about an env before training."""
