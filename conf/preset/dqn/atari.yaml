# From RL Baselines3 Zoo. Not verified by a full run.
total_steps: 10_000_000
algo:
  lr: 1.0e-4
  hidden: []
  batch_size: 32
  learning_starts: 100_000
  target_update_interval: 1000
callbacks:
  epsilon:
    final: 0.01
    decay_steps: 1_000_000
  eval:
    every: 250_000
    episodes: 5
