# The temperature and tau are those of RL Baselines3 Zoo. Correlated noise finds the goal, in
# place of its state-dependent exploration.
total_steps: 50_000
normalize:
  obs: true
algo:
  lr: 1.0e-3
  gamma: 0.999
  hidden: [64, 64]
  batch_size: 128
  tau: 0.01
  n_steps: 3
  ent_coef: 0.1
  noise_correlation: 0.95
callbacks:
  eval:
    every: 2500
    episodes: 20
