# What hydra/sweeper=optuna varies for this algorithm. A key on the command line wins.
algo.lr: tag(log, interval(3e-4, 3e-2))
algo.gamma: 0.9, 0.95, 0.98, 0.99, 0.995
algo.n_steps: 128, 256, 512, 1024
algo.ent_coef: 0.0, 0.001, 0.01, 0.05
