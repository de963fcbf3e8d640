# PPO honours a mask wherever there is one. This refuses an env that has none.
defaults:
  - ppo
  - _self_

require_mask: true
