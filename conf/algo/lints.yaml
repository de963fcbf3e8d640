# @package _global_
total_steps: 10_000
log_every: 100
algo:
  _target_: rlrun.bandits.algorithms.LinTS
  alpha: 0.4  # the sample's deviation, as a multiple of the posterior's
  l2: 1.0  # the ridge penalty
  intercept: true
  standardize_rewards: true  # so that their offset and unit do not matter
  batch_size: 1  # rounds between updates
