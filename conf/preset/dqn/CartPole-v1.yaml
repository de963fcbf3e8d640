# The learning rate, cadence and exploration are those of RL Baselines3 Zoo. Three-step returns
# and a decaying rate let a 64x64 network do the work of its 256x256.
total_steps: 50_000
algo:
  lr: 2.3e-3
  lr_schedule: linear
  gamma: 0.98  # at 0.99, more seeds unlearn the task late in the run
  train_freq: 256
  gradient_steps: 128
  target_update_interval: 256
  n_steps: 3
  batch_size: 128
callbacks:
  epsilon:
    final: 0.04
    decay_steps: 8000
  eval:
    every: 2500
    episodes: 50  # fewer would let a policy that sometimes falls score a perfect 500
