# For an env that has no preset. Short rollouts and many passes get the most from few steps.
total_steps: 200_000
n_envs: 16
normalize:
  obs: true
  reward: true
algo:
  lr: 2.0e-3
  hidden: [64, 64]
  n_steps: 8
  batch_size: 128
  n_epochs: 8
callbacks:
  epsilon:
    final: 0.01
