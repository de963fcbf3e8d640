# For an env that has no preset. Normalising makes the env's own scales irrelevant, LayerNorm lets
# the learning rate be high, and short rollouts give many updates. With 64 steps, which the search
# preferred, a small task such as the tutorial's settles too soon.
total_steps: 200_000
n_envs: 8
normalize:
  obs: true
  reward: true
algo:
  lr: 1.0e-3
  lr_schedule: linear
  activation: relu
  layer_norm: true
  n_steps: 128
  batch_size: 256
  gae_lambda: 0.9
  ent_coef: 0.003
  log_std_init: -0.5
