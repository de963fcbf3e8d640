# A search found nothing to change for the quantiles.
defaults:
  - /preset/dqn/general@_global_
  - _self_
