defaults:
  - sampler: tpe

_target_: rlrun.OptunaSweeper  # only names the kind of sweeper
n_trials: 20
n_jobs: null           # the most trials that are open at once; null keeps every worker busy
direction: maximize
pruner: null           # median or hyperband
test_seeds: null       # on which the winner and the starting settings are run again
max_failure_rate: 1.0  # the share of failed trials above which the search gives up
storage: null          # a database URL; null is study.db in the sweep's directory
study_name: null
params: null
