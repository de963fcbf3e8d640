# For Hopper-v5 under a speed limit, which it may break in 25 steps of an episode.
total_steps: 1_500_000
n_envs: 8
normalize:
  obs: true
  reward: true
env:
  wrappers:
    - {_target_: rlrun.envs.speed_limit.SpeedLimit, limit: 0.7402}
  constraints: {cost: 25}
algo:
  lr: 1.0e-3
  lr_schedule: linear
  n_steps: 256
  batch_size: 128
  n_epochs: 5
  ent_coef: 0.002
  log_std_init: -0.5
  activation: relu
  layer_norm: true
callbacks:
  eval:
    every: 100_000
