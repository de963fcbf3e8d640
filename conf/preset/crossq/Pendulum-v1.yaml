total_steps: 20_000
algo:
  hidden: [64, 64]
  critic_hidden: [64, 64]
  batch_size: 128
callbacks:
  eval:
    every: 2500
    episodes: 50
