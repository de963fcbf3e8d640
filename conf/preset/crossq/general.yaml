# For an env that has no preset. Small networks and batches make it quick, and a high learning rate
# makes up for them.
total_steps: 100_000
normalize:
  obs: true
  reward: true
algo:
  lr: 4.0e-3
  lr_schedule: linear
  hidden: [128, 128]
  critic_hidden: [128, 128]
  batch_size: 64
  learning_starts: 1000
  ent_coef_init: 0.1
