# What hydra/sweeper=optuna varies for this algorithm. A key on the command line wins.
algo.alpha: tag(log, interval(0.01, 3.0))
algo.l2: tag(log, interval(0.01, 10.0))
