tensorboard:
  _target_: rlrun.loggers.tensorboard.TensorBoardLogger
