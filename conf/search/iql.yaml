# What hydra/sweeper=optuna varies for this algorithm. A key on the command line wins.
algo.lr: tag(log, interval(1e-4, 3e-3))
algo.expectile: 0.6, 0.7, 0.8, 0.9
algo.beta: tag(log, interval(0.3, 10))
