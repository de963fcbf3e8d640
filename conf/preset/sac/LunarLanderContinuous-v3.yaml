# After RL Baselines3 Zoo, with smaller networks and a quarter of the updates. Some seeds settle
# for hovering unless the landing's reward travels back quickly (gamma, n_steps, tau) and
# exploration holds a course for long enough to touch down (noise_correlation, target_entropy).
total_steps: 250_000
n_envs: 8
algo:
  lr: 1.0e-3
  lr_schedule: linear
  gamma: 0.995
  hidden: [128, 128]
  layer_norm: true
  batch_size: 128
  tau: 0.03
  n_steps: 10
  learning_starts: 5000
  train_freq: 8
  gradient_steps: 2
  ent_coef_init: 0.1
  target_entropy: -0.5
  noise_correlation: 0.8
callbacks:
  eval:
    every: 25_000
    episodes: 10
