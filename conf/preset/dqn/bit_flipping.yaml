# For Stable-Baselines3's BitFlippingEnv, and envs like it.
total_steps: 50_000
algo:
  replay: hindsight
  lr: 2.0e-3
  gamma: 0.9
  hidden: [128]
  train_freq: 2
  target_update_interval: 200
callbacks:
  eval:
    every: 10_000
    episodes: 50
