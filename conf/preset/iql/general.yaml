# For an env that has no preset. Targets that follow closely carry values back in fewer steps.
algo:
  tau: 0.05
