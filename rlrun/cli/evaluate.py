"""`rlrun eval RUN [env.KEY=VALUE ...]`: scores a checkpoint."""

import contextlib
import json
import math
import re
import sys

import rlrun
from rlrun.cli.options import Parser, add_checkpoint_options, add_episode_options, policy_arguments
from rlrun.core.terminal import reserve_stdout, say


def run(arguments: list[str]) -> int:
    parser = Parser(prog="rlrun eval", description="Score a checkpoint on Gymnasium's env.")
    add_checkpoint_options(parser)
    add_episode_options(parser, default=None)
    parser.add_argument("--render", action="store_true", help="show the episodes in a window")
    parser.add_argument("--opponent", help="in a game: random, a run, or file.py:function")
    parser.add_argument("--json", action="store_true", help="print one JSON object")
    options = parser.parse_intermixed_args(arguments)

    stdout = reserve_stdout() if options.json else sys.stdout
    with contextlib.redirect_stdout(sys.stderr):
        opponent = {"opponent": options.opponent} if options.opponent else {}
        keys = policy_arguments(options) | opponent
        result = rlrun.evaluate(options.run, render=options.render, **keys)
    figures, count = result.summary(), len(result.rewards)
    if result.games:
        figures |= zip(("score", "score_low", "score_high"), result.match_score(), strict=True)
    if options.json:
        finite = {name: value if math.isfinite(value) else None for name, value in figures.items()}
        origin = {"episodes": count, "checkpoint": result.checkpoint, "step": result.step}
        with contextlib.redirect_stdout(stdout):
            say(json.dumps(finite | origin))
        return 0
    say(f"The {result.checkpoint} checkpoint (step {result.step:,}), {count} episodes:")
    say(f"  reward   {figures['mean_reward']:.5g} (std {figures['std_reward']:.3g})")
    say(f"  length   {figures['mean_ep_length']:.5g} (std {figures['std_ep_length']:.3g})")
    if "success_rate" in figures:
        say(f"  success  {figures['success_rate']:.1%}")
    if result.games:
        say("  score    {:.1%} (95% interval {:.1%} to {:.1%})".format(*result.match_score()))
    for tag in (
        tag.removesuffix("win_rate") for tag in figures if re.fullmatch("(as/.*/)?win_rate", tag)
    ):
        rates = (f"{kind} {figures[f'{tag}{kind}_rate']:.1%}" for kind in ("win", "draw", "loss"))
        say(f"  {tag.replace('/', ' ').strip() or 'in all'}: {', '.join(rates)}")
    for name, value in figures.items():
        if name.startswith("info/"):
            say(f"  {name.removeprefix('info/'):<7}  {value:.5g}")
    return 0
