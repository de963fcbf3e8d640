# What hydra/sweeper=optuna varies for this algorithm. A key on the command line wins.
algo.lr: tag(log, interval(1e-4, 3e-3))
algo.gamma: 0.9, 0.95, 0.98, 0.99, 0.995
algo.batch_size: 64, 128, 256
algo.policy_delay: 1, 2, 3
