# For an env that has no preset. As for BC, LayerNorm gives the network that SAC and TD3 go on from.
# The search preferred tau=0.05 and no LayerNorm, but that fails on mostly random data.
algo:
  layer_norm: true
