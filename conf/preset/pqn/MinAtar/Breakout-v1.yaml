# The settings of Gallici et al. (2025), with half as many envs.
total_steps: 2_000_000
n_envs: 64
env:
  image: true
algo:
  lr: 5.0e-4
  hidden: [128]
  n_epochs: 2
callbacks:
  eval:
    every: 250_000
    episodes: 30
