_target_: optuna.samplers.TPESampler
seed: 0
n_startup_trials: 10  # drawn at random
n_ei_candidates: 24
multivariate: false
# Optuna has deprecated these. null leaves each to it.
consider_prior: null
prior_weight: null
consider_magic_clip: null
consider_endpoints: null
warn_independent_sampling: null
