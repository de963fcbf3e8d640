# For an env that has no preset. Smaller networks make it quick, and a high rate, quick targets and
# two-step returns make up for them.
total_steps: 100_000
normalize:
  obs: true
algo:
  lr: 2.0e-3
  lr_schedule: linear
  hidden: [128, 128]
  batch_size: 128
  learning_starts: 1000
  tau: 0.02
  n_steps: 2
