epsilon:  # left out for algorithms that do not explore by epsilon
  _target_: rlrun.callbacks.Epsilon
eval:
  _target_: rlrun.callbacks.Evaluate
checkpoint:
  _target_: rlrun.callbacks.Checkpoint
