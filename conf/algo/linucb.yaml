# @package _global_
total_steps: 10_000
log_every: 100
algo:
  _target_: rlrun.bandits.algorithms.LinUCB
  alpha: 1.5  # standard deviations of optimism
  l2: 1.0  # the ridge penalty
  intercept: true
  standardize_rewards: true  # so that their offset and unit do not matter
  batch_size: 1  # rounds between updates
