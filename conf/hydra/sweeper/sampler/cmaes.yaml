_target_: optuna.samplers.CmaEsSampler
seed: 0
popsize: null  # a fifth of n_trials, from 4 to 12
