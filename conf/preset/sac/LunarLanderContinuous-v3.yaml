# After RL Baselines3 Zoo, with smaller networks, three-step returns and half the updates.
total_steps: 300_000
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
    every: 50_000
    episodes: 20
