total_steps: 1_000_000
n_envs: 8
normalize:
  obs: true
  reward: true
algo:
  lr: 3.0e-4
  lr_schedule: linear
  gamma: 0.995
  n_steps: 256
  batch_size: 64
  n_epochs: 10
  log_std_init: -1.0
callbacks:
  eval:
    every: 100_000
    episodes: 10
