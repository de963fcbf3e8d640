"""Families of env ids that share a preset, each with the pattern of its ids."""

ENV_FAMILIES = {
    "atari": r"ALE/.+|[A-Za-z]+NoFrameskip-v\d",
    "mujoco": r"(Ant|HalfCheetah|Hopper|Humanoid|Walker2d)-v5",
}
