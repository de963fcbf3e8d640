total_steps: 200_000
n_envs: 8
normalize:
  obs: true
  reward: true
algo:
  lr_schedule: linear
  n_steps: 32
  baseline: true
  max_grad_norm: 0.5
  activation: relu
  layer_norm: true
  log_std_init: -0.5
