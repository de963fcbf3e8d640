# For a good score in little time: small networks, and one update for every four steps. With a
# gamma of 0.95, the runs of a search all settled for a poor gait. preset=sac/mujoco has the
# published settings.
total_steps: 320_000
n_envs: 8
normalize:
  obs: true
algo:
  lr: 2.6e-3
  lr_schedule: linear
  gamma: 0.98
  hidden: [128, 128]
  batch_size: 128
  learning_starts: 5000
  train_freq: 8
  gradient_steps: 2
  tau: 0.05
  ent_coef_init: 0.2
callbacks:
  eval:
    every: 40_000
    episodes: 3
