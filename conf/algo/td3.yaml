_target_: rlrun.algos.td3.TD3
lr: 1.0e-3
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
n_critics: 2
policy_delay: 2           # critic updates for each update of the actor and the targets
target_policy_noise: 0.2
target_noise_clip: 0.5
noise_type: normal        # or ornstein-uhlenbeck
noise_std: 0.1            # on actions scaled to [-1, 1]
noise_theta: 0.15         # Ornstein-Uhlenbeck's pull towards 0 ...
noise_dt: 0.01            # ... and its time step
critic_warmup: null       # steps before the actor learns in full; null: none, unless init_from needs it
