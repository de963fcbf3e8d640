# For an env that has no preset. As for BC, LayerNorm gives the network that SAC and TD3 go on from.
# The search preferred tau=0.05, but on mostly random data that loses much of the score.
algo:
  layer_norm: true
