_target_: rlrun.algos.dqn.DQN
lr: 5.0e-4
lr_schedule: constant         # or linear, cosine, exponential: to lr_final over total_steps
lr_final: 0.0
gamma: 0.99
hidden: [64, 64]
activation: relu              # relu, tanh, elu, gelu or silu
layer_norm: false             # before each activation
max_grad_norm: 10.0
buffer_size: 100_000
batch_size: 64
learning_starts: 1000         # steps of random actions before the first update
train_freq: 4                 # every train_freq steps ...
gradient_steps: 1             # ... take this many gradient steps
target_update_interval: 500
tau: 1.0                      # 1 copies the network to the target; less is Polyak averaging
n_steps: 1                    # rewards summed in each target
replay: uniform               # or prioritized, or hindsight for a goal env
double: false
dueling: false
