# What each config key means, for docs/reference.md. Its type and its default come from the code.
seed: The source of all the run's randomness
total_steps: Env steps to train for, summed over all envs
schedule_steps: The length of the schedules, or else `total_steps`
n_envs: Copies of the env that are stepped together
log_every: Steps between two rows of metrics
backend: '`fast` is compiled for the CPU, and `torch` runs [everything else](architecture.md#backends)'
device: '`cpu`, `cuda` or `cuda:N`. `auto` takes a GPU for large networks, images and simulators that are on one'
threads: torch's CPU threads. `auto` is one, or every core for large networks and images
root: The folder of the runs
name: The start of the run directory's name, or else `<algo>_<env>`
init_from: A run or checkpoint [whose policy to begin with](resume.md#warm-start)
data: '[Recorded steps](recorded-data.md): a `.npz` file or `minari:ID`'
python_path: More folders to import your modules from
normalize.obs: Standardises observations by [running statistics](environments.md#normalisation)
normalize.reward: Scales rewards likewise

env.id: The env's [name](environments.md#naming-an-env)
env.kwargs: The arguments of its constructor
env.eval_kwargs: 'Arguments that differ in validation. A dict is merged, unless it holds `_replace_: true`'
env.test_kwargs: The same for the [closing test](verdict.md)
env.eval_cases: '[Named instances](verdict.md#cases) for validation'
env.test_cases: The same for the test
env.baseline: '[The rule to beat](verdict.md#baselines), as `FILE.py:NAME`'
env.wrappers: Each is a name, or a `_target_` with arguments
env.max_episode_steps: Replaces the registered time limit
env.frame_stack: How many recent observations the policy sees, or else 1, and 4 for Atari
env.frame_padding: What fills the stack at an episode's start. A list gives one frame's values
env.raw_scores: Scores sum the rewards from beneath the wrappers
env.mask: Where the [action mask](environments.md#action-masks) is
env.atari: Preprocesses [ALE's games](environments.md#atari)
env.native: Allows [compiling the env](compiled-envs.md)
env.vector: It is a [vector env](simulators.md)
env.action_limit: Bounds a tensor simulator's actions
env.workers: '[Processes](slow-simulators.md) that share the copies'
env.worker_timeout: Seconds until a silent worker is replaced
env.restarts: How often in a row one may be replaced
env.cluster: Puts the workers on a cluster
env.index_kwarg: The argument that gets each copy's number
env.image: Overrules the guess of what [an image](environments.md#spaces) is
env.eval_id: Another env to evaluate on, made from `eval_kwargs` alone
env.drop: Entries of the observation to leave out
env.critic_only: Entries that [only critics see](simulators.md#a-critic-that-sees-more)
env.drop_unusable: Leaves out texts, Sequences and Graphs
env.entities: Padded Boxes to read as [sets](sets.md)
env.max_entities: The most items of a Sequence or Graph
env.picks: The set whose item the action picks
env.repeat_side_effects: A resume may repeat steps that act on the world
env.info_keys: '[Numbers from `info`](environments.md#the-envs-own-metrics) to log'
env.constraints: The [budget](budgets.md) of each cost in `info`
env.opponent: "Plays a [game's](games.md) other seats: `self`, `random`, a run or `FILE.py:NAME`"
env.eval_opponent: The same in evaluation, or else `opponent`, with `random` for `self`
env.pool_size: Snapshots that self-play keeps
env.pool_every: Steps between snapshots, which otherwise span the run
env.pool_share: How often the opponent is a snapshot
env.agent_id: Makes the observation a Dict, with the agent's index under `agent`
env.roles: The agents that share [each policy](games.md#roles)
env.fixed: Who plays the roles that do not learn
env.sides: The agents of each opposed side
env.atari_fire: Presses FIRE after a reset or a lost life
env.cnn_layers: The CNN's convolutions, each as `[filters, kernel, stride]`
env.cnn_sees_edges: The small CNN covers an odd side's last cells
env.convert_lists: Makes tuples and arrays for arguments that are declared so
env.announce_limit: Tells wrappers the time limit
env.compare_eval_spaces: Refuses `eval_kwargs` that change the spaces
env.split_roles: Finds roles and sides unasked
env.consecutive_seeds: Evaluation episodes get seeds in a row

algo.lr: Adam's learning rate
algo.lr_schedule: How it moves to `lr_final`. PPO's `adaptive` follows `target_kl` instead
algo.lr_final: The rate at the end
algo.gamma: The discount
algo.hidden: The widths of the hidden layers
algo.critic_hidden: The critics' widths, or else `hidden`
algo.activation: Follows each hidden layer
algo.layer_norm: Puts a LayerNorm before each activation
algo.network: '[An encoder of your own](extending.md#a-network)'
algo.entity_width: Features for each item of a set
algo.attention_layers: Rounds of attention among the items
algo.max_grad_norm: Clips the gradient's global norm
algo.batch_size: Samples in one update
algo.n_steps: With rollouts, each env's steps between updates. With replay, the rewards summed in a target
algo.n_epochs: Passes over each rollout
algo.gae_lambda: Nearer 1, advantages rely more on real rewards and less on the critic
algo.q_lambda: Nearer 1, targets rely more on real rewards
algo.normalize_advantage: Standardises advantages in each batch
algo.normalize_returns: Standardises returns in each rollout
algo.baseline: Subtracts a learned value
algo.ent_coef: The weight of the reward for entropy, which `auto` learns
algo.ent_coef_init: Where the learned weight starts
algo.target_entropy: What it aims at. `auto` is minus the action's size, or 0.89 log(legal choices)
algo.vf_coef: The weight of the critic's loss
algo.ortho_init: Starts with orthogonal weights
algo.log_std_init: The log of the first noise on Box actions, scaled to [-1, 1]
algo.log_std_in_env_units: Takes it in the env's units instead
algo.squash_mean: Passes a Box action's mean through tanh
algo.recurrent: Gives the policy [memory](memory.md)
algo.recurrent_size: The width of that state
algo.sequence_length: The most steps that a gradient flows back, or else all that a batch allows
algo.critic_warmup: The steps of a [warm-up](resume.md#warm-start), which otherwise only `init_from` brings
algo.clip_range: How far an action's probability may move, as a ratio
algo.clip_range_schedule: How it moves to `clip_range_final`
algo.clip_range_final: Its value at the end
algo.clip_range_vf: How far a value may move
algo.target_kl: An update ends once the KL passes 1.5 times this
algo.require_mask: Refuses an env without a mask
algo.buffer_size: Steps that the buffer keeps
algo.learning_starts: Random steps before the first update
algo.train_freq: Env steps between updates
algo.gradient_steps: Gradient steps in each update
algo.replay: '[How batches are drawn](replay.md)'
algo.priority_alpha: The power of the error in a step's chance
algo.priority_beta: How far weights undo that bias at first. It rises to 1
algo.goal_selection_strategy: Which step of the episode gives a new goal
algo.n_sampled_goal: Steps with a new goal, for each with its own
algo.tau: How far a target network moves at a time
algo.target_update_interval: Env steps between the target network's moves
algo.double: Picks the next action by the learned network
algo.dueling: Splits values into a state's and each action's part
algo.n_quantiles: Quantiles of the return
algo.n_critics: How many critics
algo.top_quantiles_to_drop_per_net: More makes the values more cautious
algo.policy_delay: Updates of the critics for each of the actor
algo.noise_correlation: Between successive steps' noise. Near 1 explores further
algo.adam_beta1: Adam's momentum
algo.batch_norm_momentum: How fast the running statistics move
algo.renorm_warmup_steps: Gradient steps of plain batch normalisation
algo.target_policy_noise: Noise on the target's action
algo.target_noise_clip: Its limit
algo.noise_type: The kind of exploration noise
algo.noise_std: Its size, on actions scaled to [-1, 1]
algo.noise_theta: Ornstein-Uhlenbeck's pull towards 0
algo.noise_dt: Its time step
algo.held_out: The share of episodes kept out of training
algo.held_out_every: Steps between scoring those
algo.expectile: Nearer 1 values a state by its best recorded action
algo.beta: Higher favours the better actions
algo.max_weight: The most that one action weighs
algo.standardize_rewards: Makes the rewards' unit irrelevant
algo.alpha: How much to explore, in the reward's standard deviations
algo.l2: The ridge penalty
algo.intercept: Adds a constant feature

callbacks.epsilon.schedule: How the share of random actions falls
callbacks.epsilon.start: Its first value
callbacks.epsilon.final: Its last value
callbacks.epsilon.decay_steps: The length of the fall, or else a tenth of the run
callbacks.epsilon.eval: Its value in evaluation, or else 0, and training's if that samples
callbacks.eval.every: Steps between evaluations, which are otherwise [spaced by their cost](callbacks.md#eval)
callbacks.eval.episodes: Episodes in each
callbacks.eval.deterministic: Takes the best action, and does not sample
callbacks.eval.use_masking: Applies the env's mask
callbacks.eval.render: Shows the env in a window
callbacks.eval.max_steps: Ends longer episodes, or else the env's limit or 10,000 does
callbacks.eval.metric: 'Picks `best`: `mean_reward`, `success_rate`, `mean_ep_length` or `info/KEY`'
callbacks.eval.lower_is_better: The metric is a cost
callbacks.eval.test_episodes: The most episodes of the closing test, which 0 turns off
callbacks.eval.test_steps: Its budget of steps, or else [by the run's length](verdict.md#the-closing-test)
callbacks.checkpoint.every: Steps between checkpoints
callbacks.checkpoint.every_seconds: Seconds between them, [once the run is that old](callbacks.md#checkpoint)
callbacks.checkpoint.keep: How many to keep
callbacks.video.format: The film of each new best policy
callbacks.video.episodes: Episodes in it
callbacks.curriculum.attribute: An attribute or method of the env. Dots lead further in
callbacks.curriculum.start: A schedule's first value
callbacks.curriculum.final: Its last value
callbacks.curriculum.steps: Its length, or else half the run
callbacks.curriculum.schedule: Its shape
callbacks.curriculum.every: Steps between moves, or else a hundredth of it
callbacks.curriculum.integer: Rounds the values, as happens unasked for integers
callbacks.curriculum.stages: Values, in place of a schedule
callbacks.curriculum.threshold: The score that passes each stage
callbacks.curriculum.metric: What that score is
callbacks.curriculum.where: '`all` moves the evaluation env too'
callbacks.stop_on_reward.threshold: Stops at this score, or else the env's own threshold
callbacks.stop_on_plateau.patience: Stops after this many evaluations without a gain
callbacks.stop_on_plateau.min_evals: The first ones, which do not count
callbacks.stop_on_plateau.min_delta: The least that is a gain
callbacks.stop_on_episodes.episodes: Stops after this many training episodes
callbacks.stop_on_time.seconds: Stops after this long, evaluations included

logger.mlflow.tracking_uri: The store, or else `MLFLOW_TRACKING_URI` or `<root>/mlflow.db`
logger.mlflow.experiment: MLflow's experiment
logger.wandb.project: The project, or else `rlrun`
logger.wandb.entity: The user or team
logger.wandb.group: The group, which a sweep's jobs share
logger.wandb.tags: The run's tags
logger.wandb.mode: '`offline` keeps the rows for `wandb sync`'
