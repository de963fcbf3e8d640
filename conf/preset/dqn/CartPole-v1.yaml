total_steps: 50_000
algo:
  lr: 1.0e-3
callbacks:
  eval:
    every: 2500
    episodes: 20
