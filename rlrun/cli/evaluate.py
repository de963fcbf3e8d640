"""`rlrun eval RUN`: scores a checkpoint."""

import contextlib
import json
import sys

from rlrun.arguments import Count, CountOrZero, convert
from rlrun.cli.output import Parser, say


def run(arguments: list[str]) -> int:
    parser = Parser(prog="rlrun eval", description="Score a checkpoint on Gymnasium's env.")
    parser.add_argument("run", metavar="RUN", help="a run directory")
    parser.add_argument("--checkpoint", metavar="NAME", help="best (the default), last or step_<N>")
    parser.add_argument("--episodes", metavar="N", help="default: callbacks.eval.episodes")
    parser.add_argument(
        "--seed",
        metavar="S",
        help="default: new episodes; the run's own seed repeats its evaluations",
    )
    parser.add_argument("--json", action="store_true", help="print one JSON object")
    options = parser.parse_args(arguments)
    episodes = None if options.episodes is None else convert(options.episodes, Count, "--episodes")
    seed = None if options.seed is None else convert(options.seed, CountOrZero, "--seed")

    from rlrun.assemble.loading import load_saved, score

    with contextlib.redirect_stdout(sys.stderr):  # an env's prints must not spoil the JSON
        saved = load_saved(options.run, options.checkpoint)
        result = score(saved, episodes, seed)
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
