# The dqn-small workload of the benchmark, as an experiment.
defaults:
  - override /algo: dqn
  - override /env: CartPole-v1
  - override /preset: none

algo:
  lr: 1.0e-3
  batch_size: 64
  buffer_size: 50_000
  learning_starts: 1000
  train_freq: 4
  target_update_interval: 500
total_steps: 50_000
callbacks:
  eval: null
  epsilon:
    decay_steps: 10_000
