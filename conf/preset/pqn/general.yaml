total_steps: 200_000
n_envs: 16
algo:
  n_steps: 32
