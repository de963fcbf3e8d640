total_steps: 150_000
n_envs: 4
algo:
  lr: 2.0e-3
  lr_schedule: linear
  gamma: 0.95
  hidden: [64]
  batch_size: 64
  train_freq: 8
  target_update_interval: 500
  buffer_size: 100_000
callbacks:
  epsilon:
    final: 0.1
    decay_steps: 50_000
  eval:
    every: 25_000
    episodes: 200
