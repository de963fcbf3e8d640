# The noise is that of RL Baselines3 Zoo, sped up to the swing of the car. At its usual pace, some
# seeds never find the goal.
total_steps: 25_000
normalize:
  obs: true
algo:
  hidden: [64, 64]
  batch_size: 128
  n_steps: 3
  noise_type: ornstein-uhlenbeck
  noise_std: 0.5
  noise_dt: 0.2
callbacks:
  eval:
    every: 2500
    episodes: 20
