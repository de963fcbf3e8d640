# An episode has 25 steps, so the horizon is short.
total_steps: 500_000 # of two agents, so 250,000 of the env
n_envs: 8
normalize:
  obs: true
  reward: true
algo:
  lr: 2.0e-3
  lr_schedule: linear
  gamma: 0.85
  gae_lambda: 0.9
  n_steps: 100
  batch_size: 200
  n_epochs: 8
  ent_coef: 0.003
  hidden: [128, 128]
  activation: relu
callbacks:
  eval:
    every: 125_000
    episodes: 200
