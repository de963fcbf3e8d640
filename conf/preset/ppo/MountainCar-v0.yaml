# From RL Baselines3 Zoo.
total_steps: 1_000_000
n_envs: 16
normalize:
  obs: true
  reward: true
algo:
  n_steps: 16
  n_epochs: 4
  gae_lambda: 0.98
callbacks:
  eval:
    every: 25_000
    episodes: 100
