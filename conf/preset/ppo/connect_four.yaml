# A short horizon suits tactics, and much entropy keeps the games varied.
total_steps: 2_000_000
n_envs: 32
env:
  pool_share: 0.3
algo:
  lr: 1.0e-3
  lr_schedule: linear
  gamma: 0.95
  gae_lambda: 0.8
  hidden: [256, 256]
  activation: relu
  n_steps: 64
  batch_size: 256
  n_epochs: 4
  ent_coef: 0.1
callbacks:
  eval:
    every: 250_000
    episodes: 300
