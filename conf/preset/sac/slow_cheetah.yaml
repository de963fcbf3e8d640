# For HalfCheetah-v5 under a speed limit, which it may break in 25 steps of an episode.
total_steps: 500_000
n_envs: 8
normalize:
  obs: true
env:
  wrappers:
    - {_target_: rlrun.envs.speed_limit.SpeedLimit, limit: 3.2096}
  constraints: {cost: 25}
algo:
  lr: 2.0e-3
  lr_schedule: linear
  gamma: 0.98
  hidden: [128, 128]
  batch_size: 128
  learning_starts: 5000
  train_freq: 8
  gradient_steps: 2
  tau: 0.05
  ent_coef_init: 0.2
callbacks:
  eval:
    every: 50_000
