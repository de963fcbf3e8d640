_target_: optuna.samplers.TPESampler
seed: 0
n_startup_trials: null  # drawn at random; null is half of n_trials, and at most 10
n_ei_candidates: 24
multivariate: false
