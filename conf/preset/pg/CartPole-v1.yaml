total_steps: 300_000
n_envs: 8
algo:
  lr: 0.01
  lr_schedule: linear
  n_steps: 250
  baseline: true
callbacks:
  eval:
    every: 10_000
    episodes: 50
