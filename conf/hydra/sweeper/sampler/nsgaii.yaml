_target_: optuna.samplers.NSGAIISampler
seed: 0
population_size: null  # a quarter of n_trials, and at most 50
mutation_prob: null
crossover_prob: 0.9
swapping_prob: 0.5
