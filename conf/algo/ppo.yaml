_target_: rlrun.algos.ppo.PPO
lr: 3.0e-4
lr_schedule: constant
lr_final: 0.0
gamma: 0.99
hidden: [64, 64]
critic_hidden: null       # null: as hidden
activation: tanh          # relu, tanh, elu, gelu or silu
layer_norm: false         # before each activation
max_grad_norm: 0.5
n_steps: 2048             # per env, between updates
batch_size: 64
n_epochs: 10
gae_lambda: 0.95
normalize_advantage: true # over each minibatch
clip_range: 0.2
clip_range_schedule: constant
clip_range_final: 0.0
clip_range_vf: null       # how far a value may move from the rollout's
target_kl: null           # ends an update once the KL estimate passes 1.5 times this
ent_coef: 0.0
vf_coef: 0.5
ortho_init: true
log_std_init: 0.0
squash_mean: false        # passes the mean of a Box action through tanh
recurrent: null           # lstm or gru
recurrent_size: 64
sequence_length: null     # steps that a gradient reaches back; null: as many as a batch allows
critic_warmup: null       # steps before the actor learns in full; null: none, unless init_from needs it
