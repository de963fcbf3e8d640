# The batch, target interval and decay of epsilon are those of RL Baselines3 Zoo.
total_steps: 100_000
algo:
  lr: 1.0e-3
  lr_schedule: linear
  hidden: [64, 64]
  batch_size: 128
  gradient_steps: 2
  target_update_interval: 250
  n_steps: 3
  double: true
callbacks:
  epsilon:
    final: 0.05
    decay_steps: 12_000
  eval:
    every: 5000
    episodes: 100
