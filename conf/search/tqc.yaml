# What hydra/sweeper=optuna varies for this algorithm. A key on the command line wins.
algo.lr: tag(log, interval(1e-4, 3e-3))
algo.gamma: 0.9, 0.95, 0.98, 0.99, 0.995
algo.batch_size: 64, 128, 256
algo.tau: 0.005, 0.01, 0.02, 0.05
algo.top_quantiles_to_drop_per_net: 0, 1, 2, 5
