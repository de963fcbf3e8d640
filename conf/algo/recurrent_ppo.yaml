# PPO with an LSTM in front of the actor, and another in front of the critic.
defaults:
  - ppo
  - _self_

recurrent: lstm
hidden: [64]
n_steps: 512
batch_size: 128
sequence_length: 32
