_target_: rlrun.algos.crossq.CrossQ
lr: 1.0e-3
lr_schedule: constant
lr_final: 0.0
gamma: 0.99
hidden: [256, 256]
critic_hidden: [512, 512]
activation: relu
max_grad_norm: null
buffer_size: 1_000_000
batch_size: 256
learning_starts: 100
train_freq: 1
gradient_steps: 1
n_steps: 1                    # rewards summed in each target
replay: uniform               # or prioritized, or hindsight for a goal env
policy_delay: 3               # critic updates for each update of the actor
ent_coef: auto                # the temperature: learned, or a fixed number
ent_coef_init: 1.0
target_entropy: auto          # minus the number of action dimensions
adam_beta1: 0.5
batch_norm_momentum: 0.01
renorm_warmup_steps: 100_000  # gradient steps of plain batch normalisation
critic_warmup: null           # steps before the actor learns in full; null: none, unless init_from needs it
