# From RL Baselines3 Zoo, with smaller networks and a shorter warm-up.
total_steps: 20_000
algo:
  gamma: 0.98
  hidden: [64, 64]
  learning_starts: 1000
callbacks:
  eval:
    every: 2500
    episodes: 50
