"""Families of env ids that share a preset, each with the pattern of its ids."""

ENV_FAMILIES = {
    "atari": r"ALE/.+|[A-Za-z]+NoFrameskip-v\d",
    "mujoco": r"(Ant|HalfCheetah|Hopper|Humanoid|Walker2d)-v5",
    "tictactoe": r"pettingzoo\.classic\.tictactoe_v3:env",
    "connect_four": r"pettingzoo\.classic\.connect_four_v3:env",
    "simple_spread": r"mpe2\.simple_spread_v\d:parallel_env",
}
