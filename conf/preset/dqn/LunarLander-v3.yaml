# Between landing and hovering lies a distant reward, hence the longer horizon and three-step
# returns. Without normalising and LayerNorm, a seed may never learn to land.
total_steps: 100_000
normalize:
  obs: true
algo:
  lr: 1.5e-3
  lr_schedule: linear
  gamma: 0.995
  hidden: [128, 128]
  batch_size: 128
  gradient_steps: 2
  target_update_interval: 100
  n_steps: 3
  layer_norm: true
  double: true
callbacks:
  epsilon:
    final: 0.03
    decay_steps: 30_000
  eval:
    every: 5000
    episodes: 10
