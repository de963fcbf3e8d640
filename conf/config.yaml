# Later entries win over earlier ones, and the command line wins over all.
defaults:
  - _self_
  - algo: dqn  # unless none is named, and another suits the env better
  - env: CartPole-v1
  - callbacks: default
  - logger: default
  - optional preset: ${algo}/${env}
  - experiment: null

seed: 0
total_steps: 100_000  # like every count of steps, summed over all envs
schedule_steps: null  # the length of the schedules; null is total_steps
n_envs: 1
log_every: 1000
backend: auto         # auto, torch or fast
device: auto          # auto, cpu, cuda or cuda:N
threads: auto         # torch's CPU threads; auto is 1 for a small network, else every core
root: runs
name: null            # null is <algo>_<env>; the run directory is <root>/<name>_<N>
init_from: null       # a run whose policy to begin with
data: null            # recorded steps: a .npz file, or minari:ID
normalize:
  obs: false
  reward: false
