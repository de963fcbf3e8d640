# For a good score in little time: small networks, and one update for every four steps.
# preset=sac/mujoco has the published settings.
total_steps: 225_000
n_envs: 8
normalize:
  obs: true
algo:
  lr: 1.5e-3
  lr_schedule: linear
  hidden: [128, 128]
  layer_norm: true
  batch_size: 128
  learning_starts: 5000
  train_freq: 8
  gradient_steps: 2
  tau: 0.02
  n_steps: 5
  ent_coef_init: 0.2
callbacks:
  eval:
    every: 25_000
    episodes: 5
