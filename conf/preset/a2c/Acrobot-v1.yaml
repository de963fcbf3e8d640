# After RL Baselines3 Zoo, with longer rollouts, and LayerNorm for a faster, decaying rate. With
# ReLU in place of tanh, some seeds never reach the goal.
total_steps: 500_000
n_envs: 16
normalize:
  obs: true
  reward: true
algo:
  lr: 3.0e-3
  lr_schedule: linear
  layer_norm: true
  n_steps: 32
  gae_lambda: 0.9
  normalize_advantage: true
callbacks:
  eval:
    every: 25_000
    episodes: 100
