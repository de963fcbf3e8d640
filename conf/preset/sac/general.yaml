# For an env that has no preset. Smaller networks and half the updates make it quick, and a high
# rate, quick targets and three-step returns make up for them.
total_steps: 100_000
normalize:
  obs: true
algo:
  lr: 2.0e-3
  lr_schedule: linear
  hidden: [128, 128]
  layer_norm: true
  batch_size: 128
  learning_starts: 2000
  train_freq: 2
  tau: 0.02
  n_steps: 3
  ent_coef_init: 0.2
