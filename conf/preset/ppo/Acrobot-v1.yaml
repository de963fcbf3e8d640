# From RL Baselines3 Zoo, with larger batches, and LayerNorm for a faster, decaying rate.
total_steps: 1_000_000
n_envs: 16
normalize:
  obs: true
  reward: true
algo:
  lr: 2.0e-3
  lr_schedule: linear
  activation: relu
  layer_norm: true
  n_steps: 256
  batch_size: 256
  n_epochs: 4
  gae_lambda: 0.94
callbacks:
  eval:
    every: 50_000
    episodes: 100
