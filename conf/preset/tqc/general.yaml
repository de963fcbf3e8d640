# A search found nothing to change for the quantiles.
defaults:
  - /preset/sac/general@_global_
  - _self_
