# For highway-env's parking-v0. Its positions are hundredths, which normalising brings out, and its
# steps are slow, so each earns two updates.
total_steps: 100_000
normalize:
  obs: true
algo:
  replay: hindsight
  lr: 1.5e-3
  lr_schedule: linear
  gamma: 0.95
  hidden: [128, 128, 128]
  layer_norm: true
  learning_starts: 1000
  gradient_steps: 2
  tau: 0.02
  ent_coef_init: 0.1
callbacks:
  eval:
    every: 10_000
    episodes: 50
