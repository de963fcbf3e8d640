_target_: optuna.samplers.TPESampler
seed: 0
n_startup_trials: null  # drawn at random; null is half of n_trials, and at most 10
n_ei_candidates: 24
multivariate: false
# Optuna has deprecated these. null leaves each to it.
consider_prior: null
prior_weight: null
consider_magic_clip: null
consider_endpoints: null
warn_independent_sampling: null
