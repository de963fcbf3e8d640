# For an env that has no preset. It is TD3's, with three-step returns and a higher learning rate.
defaults:
  - /preset/td3/general@_global_
  - _self_

algo:
  lr: 2.0e-3
  n_steps: 3
  noise_std: 0.1
