# The cadence and exploration are those of RL Baselines3 Zoo. Normalising shows the network the
# small velocity.
total_steps: 120_000
normalize:
  obs: true
algo:
  lr: 2.0e-3
  lr_schedule: linear
  gamma: 0.99
  batch_size: 128
  buffer_size: 50_000
  train_freq: 16
  gradient_steps: 8
  target_update_interval: 600
  layer_norm: true
  n_steps: 5
  n_quantiles: 16
callbacks:
  epsilon:
    final: 0.07
    decay_steps: 24_000
  eval:
    every: 2500
    episodes: 100
