defaults:
  - default
  - _self_

stop_on_reward:
  _target_: rlrun.callbacks.StopOnReward
