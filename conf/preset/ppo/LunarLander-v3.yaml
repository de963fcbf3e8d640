# After RL Baselines3 Zoo, with scaled rewards, a shorter horizon and a faster, decaying rate.
total_steps: 800_000
n_envs: 16
normalize:
  reward: true
algo:
  lr: 1.0e-3
  lr_schedule: linear
  gamma: 0.995
  gae_lambda: 0.98
  n_steps: 512
  batch_size: 128
  ent_coef: 0.01
callbacks:
  eval:
    every: 100_000
    episodes: 20
