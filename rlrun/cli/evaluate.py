"""`rlrun eval RUN`: scores a checkpoint."""

import contextlib
import json
import os
import sys

from rlrun.cli.options import add_checkpoint_options, add_episode_options
from rlrun.cli.output import Parser, say
from rlrun.errors import ConfigError


def run(arguments: list[str]) -> int:
    parser = Parser(prog="rlrun eval", description="Score a checkpoint on Gymnasium's env.")
    add_checkpoint_options(parser)
    add_episode_options(parser, default="callbacks.eval.episodes")
    parser.add_argument("--render", action="store_true", help="show the episodes in a window")
    parser.add_argument("--json", action="store_true", help="print one JSON object")
    options = parser.parse_args(arguments)

    from rlrun.assemble.loading import load_saved, same_env, score
    from rlrun.assemble.sources import python_runner
    from rlrun.evaluation.video import has_display

    if options.render and not (has_display() or "SDL_VIDEODRIVER" in os.environ):
        raise ConfigError("--render needs a display. Without one, use `rlrun video`.")
    mode = "human" if options.render else None
    with contextlib.redirect_stdout(sys.stderr):  # an env's prints must not spoil the JSON
        saved = load_saved(options.run, options.checkpoint)
        env = same_env(saved)
        with contextlib.closing(
            python_runner(env.recipe, saved.policy, saved.config.seed, mode)
        ) as runner:
            result = score(saved, env, runner, options.episodes, options.seed)
    figures = result.summary() | {"episodes": len(result.rewards)}
    if options.json:
        say(json.dumps(figures | {"checkpoint": saved.checkpoint, "step": saved.step}))
        return 0
    say(f"The {saved.checkpoint} checkpoint (step {saved.step:,}), {len(result.rewards)} episodes:")
    say(f"  reward   {figures['mean_reward']:.5g} (std {figures['std_reward']:.3g})")
    say(f"  length   {figures['mean_ep_length']:.5g} (std {figures['std_ep_length']:.3g})")
    if "success_rate" in figures:
        say(f"  success  {figures['success_rate']:.1%}")
    return 0
