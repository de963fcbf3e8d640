defaults:
  - dqn
  - _self_

_target_: rlrun.algos.qr_dqn.QRDQN
n_quantiles: 32
max_grad_norm: null
