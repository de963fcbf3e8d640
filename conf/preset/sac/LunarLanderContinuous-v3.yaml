total_steps: 100_000
algo:
  lr: 1.0e-3
  lr_schedule: linear
  hidden: [128, 128]
  batch_size: 128
  tau: 0.01
  n_steps: 3
  learning_starts: 5000
  train_freq: 2
callbacks:
  eval:
    every: 20_000
    episodes: 20
