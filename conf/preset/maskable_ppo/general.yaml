defaults:
  - /preset/ppo/general@_global_
  - _self_
