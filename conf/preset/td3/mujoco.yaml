# From RL Baselines3 Zoo. Not verified by a full run.
total_steps: 1_000_000
algo:
  hidden: [400, 300]
  learning_starts: 10_000
callbacks:
  eval:
    every: 25_000
    episodes: 5
