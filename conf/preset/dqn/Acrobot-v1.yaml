# The batch, target interval and decay of epsilon are those of RL Baselines3 Zoo.
total_steps: 100_000
algo:
  lr: 2.5e-3
  lr_schedule: linear
  hidden: [128, 128]
  batch_size: 128
  gradient_steps: 2
  target_update_interval: 250
  layer_norm: true
  double: true
callbacks:
  epsilon:
    final: 0.05
    decay_steps: 12_000
  eval:
    every: 5000
    episodes: 100
