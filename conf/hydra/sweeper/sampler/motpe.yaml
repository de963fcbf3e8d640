# Optuna has merged this sampler into TPE.
defaults:
  - tpe
  - _self_

n_ehvi_candidates: null
