# What hydra/sweeper=optuna varies for this algorithm. A key on the command line wins.
algo.lr: tag(log, interval(1e-4, 5e-3))
algo.gamma: 0.9, 0.95, 0.98, 0.99, 0.995
algo.batch_size: 32, 64, 128
algo.target_update_interval: 100, 250, 500, 1000
algo.n_steps: 1, 3, 5
algo.n_quantiles: 8, 16, 32, 64
