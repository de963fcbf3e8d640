# From RL Baselines3 Zoo.
total_steps: 100_000
n_envs: 8
normalize:
  obs: true
  reward: true
algo:
  lr: 1.0e-3
  lr_schedule: linear
  gamma: 0.98
  gae_lambda: 0.8
  n_steps: 32
  batch_size: 256
  n_epochs: 20
  clip_range_schedule: linear
  activation: relu
  ortho_init: false
callbacks:
  eval:
    every: 10_000
    episodes: 50
