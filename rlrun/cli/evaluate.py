"""`rlrun eval RUN`: scores a checkpoint."""

import argparse
import contextlib
import json
import os
import sys
import tempfile
from pathlib import Path

from rlrun.arguments import Count, CountOrZero, convert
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
    from rlrun.experience.evaluation import PythonPlayer
    from rlrun.experience.video import has_display

    if options.render and not (has_display() or "SDL_VIDEODRIVER" in os.environ):
        raise ConfigError("--render needs a display. Without one, use `rlrun video`.")
    mode = "human" if options.render else None
    with contextlib.redirect_stdout(sys.stderr):  # an env's prints must not spoil the JSON
        saved = load_saved(options.run, options.checkpoint)
        env = same_env(saved)
        with contextlib.closing(PythonPlayer(env.recipe, saved.policy, mode)) as player:
            result = score(saved, env, player, options.episodes, options.seed)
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


def add_checkpoint_options(parser: Parser) -> None:
    parser.add_argument("run", metavar="RUN", help="a run directory")
    parser.add_argument("--checkpoint", metavar="NAME", help="best (the default), last or step_<N>")


def add_episode_options(parser: Parser, default: str) -> None:
    parser.add_argument(
        "--episodes",
        metavar="N",
        type=lambda text: convert(text, Count, "--episodes"),
        help=f"default: {default}",
    )
    parser.add_argument(
        "--seed",
        metavar="S",
        type=lambda text: convert(text, CountOrZero, "--seed"),
        help="default: new episodes; the run's own seed repeats its evaluations",
    )


def output_file(options: argparse.Namespace, stem: str, *endings: str) -> Path:
    """`--out`, or else a file in the run's directory."""
    path = Path(options.out or options.run).expanduser()
    path = path / f"{stem}{endings[0]}" if path.is_dir() or str(options.out).endswith("/") else path
    if path.suffix.lower() not in endings:
        raise ConfigError(f"{path} must end in {' or '.join(endings)}.")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=path.parent).close()
    except OSError as error:
        raise ConfigError(f"Cannot write in {path.parent}: {error.strerror}. Use --out.") from None
    return path
