_target_: optuna.samplers.CmaEsSampler
seed: 0
popsize: null  # a fifth of n_trials, from 4 to 12
# null leaves each of these to Optuna.
x0: null
sigma0: null
independent_sampler: null
warn_independent_sampling: null
consider_pruned_trials: null
restart_strategy: null
inc_popsize: null
use_separable_cma: null
source_trials: null
