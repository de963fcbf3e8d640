total_steps: 500_000
algo:
  q_lambda: 0.9
callbacks:
  eval:
    every: 25_000
    episodes: 50
