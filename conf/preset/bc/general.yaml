# For an env that has no preset. With LayerNorm, a clone has the network that the general presets
# of SAC and TD3 go on from.
algo:
  layer_norm: true
