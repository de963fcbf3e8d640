total_steps: 100_000
algo:
  lr: 1.0e-3
  hidden: [64, 64]
  batch_size: 64
  train_freq: 2
callbacks:
  eval:
    every: 2500
    episodes: 50
