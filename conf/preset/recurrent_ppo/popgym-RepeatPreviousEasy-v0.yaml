total_steps: 300_000
n_envs: 8
normalize:
  reward: true
algo:
  lr: 3.0e-3
  gamma: 0.5 # each answer is rewarded at once
  n_steps: 128
  batch_size: 256
  n_epochs: 4
callbacks:
  eval:
    every: 50_000
    episodes: 50
