# What hydra/sweeper=optuna varies for this algorithm. A key on the command line wins.
algo.lr: tag(log, interval(1e-4, 5e-3))
algo.gamma: 0.9, 0.95, 0.98, 0.99, 0.995
algo.q_lambda: 0.3, 0.5, 0.65, 0.8, 0.95
algo.n_steps: 16, 32, 64, 128
algo.n_epochs: 1, 2, 4, 8
