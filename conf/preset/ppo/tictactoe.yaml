# Much entropy keeps the games varied, so that rare positions are learned too.
total_steps: 300_000
n_envs: 16
algo:
  lr: 2.0e-3
  lr_schedule: linear
  hidden: [128, 128]
  activation: relu
  n_steps: 64
  batch_size: 256
  n_epochs: 4
  ent_coef: 0.1
callbacks:
  eval:
    every: 30_000
    episodes: 500
