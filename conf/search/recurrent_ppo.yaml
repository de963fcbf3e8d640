# What hydra/sweeper=optuna varies for this algorithm. A key on the command line wins.
algo.lr: tag(log, interval(5e-5, 3e-3))
algo.gamma: 0.9, 0.95, 0.98, 0.99, 0.995
algo.gae_lambda: 0.8, 0.9, 0.95, 0.98
algo.n_epochs: 4, 10, 20
algo.clip_range: 0.1, 0.2, 0.3
algo.ent_coef: 0.0, 0.001, 0.01, 0.05
