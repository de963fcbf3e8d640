# The noise is that of RL Baselines3 Zoo.
total_steps: 50_000
normalize:
  obs: true
algo:
  hidden: [64, 64]
  batch_size: 128
  n_steps: 3
  noise_type: ornstein-uhlenbeck
  noise_std: 0.5
callbacks:
  eval:
    every: 2500
    episodes: 20
