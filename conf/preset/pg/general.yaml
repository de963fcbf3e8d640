# For an env that has no preset. A learned baseline allows short rollouts, and so many updates.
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
  max_grad_norm: 0.5
  n_steps: 32
  baseline: true
  normalize_returns: false
  log_std_init: -0.5
