defaults:
  - sac
  - _self_

_target_: rlrun.algos.tqc.TQC
n_critics: 2
n_quantiles: 25
top_quantiles_to_drop_per_net: 2  # more makes the values more cautious
