# From RL Baselines3 Zoo. Not verified by a full run.
total_steps: 10_000_000
n_envs: 8
algo:
  lr: 2.5e-4
  lr_schedule: linear
  hidden: []
  n_steps: 128
  batch_size: 256
  n_epochs: 4
  clip_range: 0.1
  clip_range_schedule: linear
  ent_coef: 0.01
callbacks:
  eval:
    every: 250_000
    episodes: 5
