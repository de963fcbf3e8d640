# For an env that has no preset. Small networks and batches make it quick. With no target networks
# to steady them, the critics can diverge under scaled rewards or a higher learning rate.
total_steps: 100_000
normalize:
  obs: true
algo:
  lr: 2.0e-3
  lr_schedule: linear
  hidden: [128, 128]
  critic_hidden: [128, 128]
  batch_size: 64
  learning_starts: 1000
  ent_coef_init: 0.1
