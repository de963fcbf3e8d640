# @package _global_
env:
  id: rlrun.bandits.table.env:Table
  eval_kwargs:
    held_out: true
callbacks:
  eval:
    every: 2500
    episodes: 1000   # each is one row that counts ...
    max_steps: 1000  # ... and this many may be rejected on the way to it
