"""Families of env ids that share a preset, each with the pattern of its ids."""

# EnvPool's other tasks of version 5 are its Atari games.
_MUJOCO_TASKS = "Ant-|HalfCheetah|Hopper|Humanoid|Inverted|Pusher|Reacher|Swimmer|Walker2d"

ENV_FAMILIES = {
    "robot": r"(?:mjlab|isaaclab_tasks|mani_skill):.+",
    "atari": rf"ALE/.+|[A-Za-z]+NoFrameskip-v\d|envpool:(?!{_MUJOCO_TASKS})[A-Za-z0-9]+-v5",
    "mujoco": r"(Ant|HalfCheetah|Hopper|Humanoid|Walker2d)-v5",
    "tictactoe": r"pettingzoo\.classic\.tictactoe_v3:env",
    "connect_four": r"pettingzoo\.classic\.connect_four_v3:env",
    "simple_speaker_listener": r"mpe2\.simple_speaker_listener_v\d:parallel_env",
    "simple_spread": r"mpe2\.simple_spread_v\d:parallel_env",
}
