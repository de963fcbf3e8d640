algo:
  layer_norm: true
