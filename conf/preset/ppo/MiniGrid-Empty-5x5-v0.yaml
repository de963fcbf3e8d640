total_steps: 30_000
n_envs: 8
algo:
  n_steps: 128
