# With a gamma of 0.995 and less noise, a seed may settle for standing still.
total_steps: 1_000_000
n_envs: 8
normalize:
  obs: true
  reward: true
algo:
  lr: 6.0e-4
  lr_schedule: linear
  n_steps: 256
  batch_size: 128
  n_epochs: 10
  log_std_init: -0.5
callbacks:
  eval:
    every: 50_000
    episodes: 5
