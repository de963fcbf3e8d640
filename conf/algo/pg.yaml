_target_: rlrun.algos.pg.PG
lr: 4.0e-4
lr_schedule: constant
lr_final: 0.0
gamma: 0.99
hidden: [64, 64]
critic_hidden: null       # null: as hidden
activation: tanh          # relu, tanh, elu, gelu or silu
layer_norm: false         # before each activation
max_grad_norm: null
n_steps: 500              # per env, between updates
baseline: false           # subtract a learned value
normalize_returns: true   # to mean 0 and deviation 1 over each rollout
ent_coef: 0.0
vf_coef: 0.5
ortho_init: true
log_std_init: 0.0
squash_mean: false        # passes the mean of a Box action through tanh
recurrent: null           # lstm or gru
recurrent_size: 64
sequence_length: null     # steps that a gradient reaches back; null: as many as a batch allows
