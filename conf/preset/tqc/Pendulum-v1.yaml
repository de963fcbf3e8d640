# From RL Baselines3 Zoo, with smaller networks.
total_steps: 20_000
algo:
  lr: 1.0e-3
  hidden: [64, 64]
callbacks:
  eval:
    every: 2500
    episodes: 50
