total_steps: 300_000
n_envs: 8
algo:
  lr: 1.0e-2
  lr_schedule: linear
  n_steps: 250
  baseline: true
