total_steps: 500_000
callbacks:
  eval:
    every: 25_000
    episodes: 50
