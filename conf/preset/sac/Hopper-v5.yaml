# For a good score in little time: small networks, and one update for every four steps. With
# quicker targets and longer returns, some runs settle for a dive forwards, and with 250,000
# steps, some only stand upright. preset=sac/mujoco has the published settings.
total_steps: 350_000
n_envs: 8
normalize:
  obs: true
algo:
  lr: 2.0e-3
  lr_schedule: linear
  hidden: [128, 128]
  batch_size: 128
  learning_starts: 5000
  train_freq: 8
  gradient_steps: 2
  tau: 0.01
  n_steps: 2
callbacks:
  eval:
    every: 25_000
    episodes: 5
