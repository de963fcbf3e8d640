# An episode has 25 steps, so the horizon is short.
total_steps: 900_000 # of three agents, so 300,000 of the env
n_envs: 8
normalize:
  obs: true
  reward: true
algo:
  lr: 2.0e-3
  lr_schedule: linear
  gamma: 0.9
  gae_lambda: 0.9
  hidden: [128, 128]
  n_steps: 100
  batch_size: 300
  n_epochs: 8
  ent_coef: 0.01
callbacks:
  eval:
    every: 150_000
    episodes: 90
