# @package _global_
env:
  id: rlrun.bandits.simulators:Items
callbacks:
  eval:
    every: 2500
    episodes: 500  # each is one round
