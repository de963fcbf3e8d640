# For an env that has no preset. Small networks and batches make it quick. LayerNorm and scaled
# rewards let the targets follow closely.
total_steps: 100_000
normalize:
  obs: true
  reward: true
algo:
  lr_schedule: linear
  hidden: [128, 128]
  layer_norm: true
  batch_size: 64
  learning_starts: 1000
  tau: 0.05
  noise_std: 0.2
