# For simulators with thousands of copies. These are rsl_rl's usual settings for legged robots.
# Values are not clipped: `clip_range_vf` stops their gradient, which rsl_rl's form of it does not,
# and at the highest rates the critic then overshoots.
total_steps: 147_456_000 # 1,500 rollouts, also for another n_envs
n_envs: 4096
normalize:
  obs: true
algo:
  lr: 1.0e-3
  lr_schedule: adaptive
  target_kl: 0.01
  hidden: [512, 256, 128]
  activation: elu
  ortho_init: false
  n_steps: 24
  batch_size: 24576 # a quarter of a rollout, also for another n_envs
  n_epochs: 5
  ent_coef: 0.01
  vf_coef: 1.0
  max_grad_norm: 1.0
