# @package _global_
total_steps: 20_000       # gradient steps, since nothing is collected
normalize:
  obs: true
callbacks:
  eval:
    every: 2000
algo:
  _target_: rlrun.algos.bc.BC
  lr: 1.0e-3
  lr_schedule: cosine
  lr_final: 1.0e-5
  hidden: [128, 128]
  activation: relu
  layer_norm: false
  squash_mean: true       # passes the mean of a Box action through tanh
  max_grad_norm: null
  batch_size: 128
  held_out: 0.1           # the share of the episodes that is scored and not trained on
  held_out_every: 1000
