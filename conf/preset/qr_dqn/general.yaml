# For an env that has no preset. Five-step returns carry a distant reward back quickly, and
# LayerNorm lets the learning rate be high.
total_steps: 100_000
normalize:
  obs: true
algo:
  lr: 2.0e-3
  lr_schedule: linear
  layer_norm: true
  batch_size: 128
  train_freq: 2
  target_update_interval: 250
  n_steps: 5
  double: true
  dueling: true
