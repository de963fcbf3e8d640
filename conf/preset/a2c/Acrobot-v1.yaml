# From RL Baselines3 Zoo, with a faster, decaying rate.
total_steps: 500_000
n_envs: 16
normalize:
  obs: true
  reward: true
algo:
  lr: 1.0e-3
  lr_schedule: linear
callbacks:
  eval:
    every: 25_000
    episodes: 100
