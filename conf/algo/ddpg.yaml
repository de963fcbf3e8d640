# DDPG (Lillicrap et al., 2016) is TD3 without its three additions.
defaults:
  - td3
  - _self_

n_critics: 1
policy_delay: 1
target_policy_noise: 0.0
