# From RL Baselines3 Zoo, with a decaying learning rate.
total_steps: 300_000
n_envs: 8
algo:
  lr_schedule: linear
callbacks:
  eval:
    every: 10_000
    episodes: 50
