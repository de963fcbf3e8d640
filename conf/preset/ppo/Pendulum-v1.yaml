# From RL Baselines3 Zoo, with scaled rewards in place of its state-dependent exploration.
total_steps: 100_000
n_envs: 4
normalize:
  reward: true
algo:
  lr: 1.0e-3
  gamma: 0.9
  n_steps: 1024
callbacks:
  eval:
    every: 10_000
    episodes: 50
