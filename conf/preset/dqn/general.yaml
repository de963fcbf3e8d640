# For an env that has no preset. Normalising makes the env's own scales irrelevant, three-step
# returns carry a distant reward back quickly, and LayerNorm lets the learning rate be high.
total_steps: 100_000
normalize:
  obs: true
  reward: true
algo:
  lr: 2.0e-3
  lr_schedule: linear
  layer_norm: true
  target_update_interval: 250
  n_steps: 3
  double: true
  dueling: true
