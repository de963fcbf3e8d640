# For an env that has no preset. As for PPO, normalising and LayerNorm let the learning rate be high.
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
  n_steps: 16
  gae_lambda: 0.9
  ent_coef: 0.01
  log_std_init: -0.5
