defaults:
  - console
  - csv
  - tensorboard
