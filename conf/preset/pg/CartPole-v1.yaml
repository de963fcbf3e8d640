total_steps: 300_000
n_envs: 8
algo:
  lr: 0.004
  lr_schedule: linear
  n_steps: 125
  baseline: true
callbacks:
  eval:
    every: 10_000
    episodes: 50
