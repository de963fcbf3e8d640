_target_: rlrun.algos.sac.SAC
lr: 3.0e-4
lr_schedule: constant
lr_final: 0.0
gamma: 0.99
hidden: [256, 256]
critic_hidden: null       # null: as hidden
activation: relu          # relu, tanh, elu, gelu or silu
layer_norm: false         # before each activation
max_grad_norm: null
buffer_size: 1_000_000
batch_size: 256
learning_starts: 100
train_freq: 1
gradient_steps: 1
tau: 0.005
n_steps: 1                # rewards summed in each target
replay: uniform           # or prioritized, or hindsight for a goal env
ent_coef: auto            # the temperature: learned, or a fixed number
ent_coef_init: 1.0
target_entropy: auto      # minus the number of action dimensions, or 0.89 log(legal choices)
noise_correlation: 0.0    # between one step's action noise and the next; near 1 explores further
critic_warmup: null       # steps before the actor learns in full; null: none, unless init_from needs it
