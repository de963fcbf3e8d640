"""When to learn, and from what. The maths is in each backend's learner."""
