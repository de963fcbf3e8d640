# What hydra/sweeper=optuna varies for this algorithm. A key on the command line wins.
algo.lr: tag(log, interval(1e-4, 5e-3))
algo.gamma: 0.9, 0.95, 0.98, 0.99, 0.995
algo.n_steps: 5, 8, 16, 32
algo.gae_lambda: 0.9, 0.95, 1.0
algo.ent_coef: 0.0, 0.001, 0.01, 0.05
