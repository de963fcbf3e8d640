# For an env that has no preset. It is PPO's, with a higher learning rate.
total_steps: 200_000
n_envs: 8
normalize:
  obs: true
  reward: true
algo:
  lr: 2.0e-3
  lr_schedule: linear
  activation: relu
  layer_norm: true
  n_steps: 128
  batch_size: 256
  gae_lambda: 0.9
  ent_coef: 0.003
  log_std_init: -0.5
