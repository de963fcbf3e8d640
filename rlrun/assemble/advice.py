"""Which algorithm to try first on an env that has no preset."""

from rlrun.spaces.actions import Actions

# DQN's and SAC's general presets spend 0.1 to 1 ms of learning on each step. Once the env costs
# more than that, the steps that they save outweigh PPO's cheaper updates.
_QUICK_STEPS_PER_SECOND = 1000


def first_choice(actions: Actions, steps_per_second: float) -> str:
    """The settings to begin with, and the reason for them."""
    if steps_per_second >= _QUICK_STEPS_PER_SECOND:
        algo, reason = "ppo", "the env's steps are quick"
    elif actions.kind == "Discrete":
        algo, reason = "dqn", "the env's steps are slow, and DQN reuses them"
    elif actions.continuous and not actions.unbounded:
        algo, reason = "sac", "the env's steps are slow, and SAC reuses them"
    else:
        algo, reason = "ppo", "neither DQN nor SAC takes these actions"
    return f"algo={algo}, since {reason}"
