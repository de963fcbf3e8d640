total_steps: 200_000
n_envs: 8
normalize:
  obs: true
  reward: true
algo:
  lr: 1.0e-3
  lr_schedule: linear
  gamma: 0.95
  n_steps: 256
  sequence_length: 16
  activation: relu
  ortho_init: false
callbacks:
  eval:
    every: 10_000
    episodes: 50
