# The first layer sees every line of four, wherever it lies, and the second sums up what it found.
# A short horizon suits tactics, and much entropy keeps the games varied.
total_steps: 1_600_000
n_envs: 32
env:
  pool_share: 0.3
  image: true
  cnn_layers: [[192, 4, 1], [32, 1, 1]]
algo:
  lr: 2.0e-3
  lr_schedule: linear
  gamma: 0.85
  gae_lambda: 0.6
  hidden: [128]
  activation: relu
  layer_norm: true
  n_steps: 256
  batch_size: 512
  n_epochs: 6
  clip_range: 0.4
  ent_coef: 0.15
callbacks:
  eval:
    every: 250_000
    episodes: 300
