# @package _global_
total_steps: 30_000       # gradient steps, since nothing is collected
normalize:
  obs: true
callbacks:
  eval:
    every: 3000
algo:
  _target_: rlrun.algos.iql.IQL
  lr: 1.0e-3
  lr_schedule: cosine
  lr_final: 1.0e-5
  gamma: 0.99
  hidden: [128, 128]
  critic_hidden: null     # null: as hidden
  activation: relu
  layer_norm: false
  squash_mean: true       # passes the mean of a Box action through tanh
  max_grad_norm: null
  batch_size: 128
  tau: 0.005
  expectile: 0.7          # nearer 1 values a state by its best recorded action
  beta: 3.0               # 0 clones all actions alike; more favours the better ones
  max_weight: 100.0
  standardize_rewards: true  # so that beta does not depend on their unit
