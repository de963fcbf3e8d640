total_steps: 500_000
n_envs: 16
normalize:
  reward: true
algo:
  lr: 2.0e-3
  lr_schedule: linear
  n_steps: 128
  batch_size: 256
  n_epochs: 4
  ent_coef: 0.02
callbacks:
  eval:
    every: 50_000
    episodes: 200
