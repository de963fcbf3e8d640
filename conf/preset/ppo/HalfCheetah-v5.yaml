# gamma, gae_lambda, the activation and the initialisation are those of RL Baselines3 Zoo.
total_steps: 1_000_000
n_envs: 4
normalize:
  obs: true
  reward: true
algo:
  lr: 3.0e-4
  lr_schedule: linear
  gamma: 0.98
  gae_lambda: 0.92
  hidden: [128, 128]
  activation: relu
  n_steps: 256
  batch_size: 128
  n_epochs: 10
  clip_range: 0.2
  log_std_init: -1.5
  ortho_init: false
callbacks:
  eval:
    every: 200_000
    episodes: 5
