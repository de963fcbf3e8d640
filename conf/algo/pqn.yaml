# @package _global_
n_envs: 16
algo:
  _target_: rlrun.algos.pqn.PQN
  lr: 1.0e-3
  lr_schedule: linear
  lr_final: 0.0
  gamma: 0.99
  hidden: [128, 128]
  activation: relu
  layer_norm: true      # it is what keeps the values from diverging
  max_grad_norm: 10.0
  n_steps: 32           # of each env, in one rollout
  batch_size: 128
  n_epochs: 4
  q_lambda: 0.65        # 0 gives one-step targets, and 1 the rollout's whole returns
