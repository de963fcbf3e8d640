"""The verbs that use a trained policy: `rlrun eval|video|record|export RUN [env.KEY=VALUE ...]`."""

import argparse
import contextlib
import dataclasses
import json
import math
import re
import sys
from pathlib import Path
from typing import Any

import rlrun
from rlrun.cli.options import Parser, add_trust_option
from rlrun.core.arguments import Count, CountOrZero, convert
from rlrun.core.terminal import reserve_stdout, say
from rlrun.core.text import table
from rlrun.errors import ConfigError, suggest


def evaluate(arguments: list[str]) -> int:
    parser = _parser("eval", "Score a checkpoint on Gymnasium's env.")
    _add_episode_options(parser, default=None)
    parser.add_argument("--render", action="store_true", help="show the episodes in a window")
    parser.add_argument("--opponent", help="in a game: random, a run, or file.py:function")
    parser.add_argument("--json", action="store_true", help="print one JSON object")
    options = parser.parse_intermixed_args(arguments)

    stdout = reserve_stdout() if options.json else sys.stdout
    with contextlib.redirect_stdout(sys.stderr):
        opponent = {"opponent": options.opponent} if options.opponent else {}
        keys = _policy_arguments(options) | opponent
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


def video(arguments: list[str]) -> int:
    parser = _parser("video", "Film a checkpoint. It needs no display.")
    _add_episode_options(parser, default=1)
    parser.add_argument("--out", metavar="FILE", help=".mp4 or .gif; default: RUN/video.mp4")
    options = parser.parse_intermixed_args(arguments)

    path = _out_file(options, "video", ".mp4", ".gif")
    result = rlrun.record_video(options.run, path, **_policy_arguments(options))
    say(f"Wrote {path}: {result.lengths.sum():,} steps, mean reward {result.mean_reward:.5g}.")
    return 0


def record(arguments: list[str]) -> int:
    parser = _parser("record", "Write a policy's episodes, for data=.")
    _add_episode_options(parser, default=100)
    parser.add_argument("--out", metavar="FILE", help="a .npz file; default: RUN/episodes.npz")
    options = parser.parse_intermixed_args(arguments)

    path = _out_file(options, "episodes", ".npz")
    result = rlrun.record_data(options.run, path, **_policy_arguments(options))
    say(
        f"Wrote {path}: {len(result.rewards):,} episodes, {result.lengths.sum():,} steps, mean "
        f"reward {result.mean_reward:.5g}."
    )
    return 0


def export(arguments: list[str]) -> int:
    parser = _parser("export", "Write a policy as ONNX, and verify it.")
    parser.add_argument("--out", metavar="FILE", help="default: RUN/policy.onnx")
    options = parser.parse_intermixed_args(arguments)

    path = _out_file(options, "policy", ".onnx")
    rlrun.export_onnx(options.run, path, **_policy_arguments(options))

    import onnx

    from rlrun.export.graph import signature
    from rlrun.export.verify import OBSERVATIONS

    model = onnx.load_model_from_string(path.read_bytes())
    facts = {each.key: each.value for each in model.metadata_props}
    say(f"Wrote {path}, from the {facts['checkpoint']} checkpoint (step {int(facts['step']):,}).")
    say(table(["", "name", "type", "shape"], signature(model)))
    has_memory = any(each.name == "state" for each in model.graph.input)
    seen = "steps or more, in whole episodes" if has_memory else "observations from the env"
    say(f"Verified: onnxruntime acts as rlrun does on {OBSERVATIONS:,} {seen}.")
    return 0


def _parser(verb: str, description: str) -> Parser:
    parser = Parser(prog=f"rlrun {verb}", description=description)
    parser.add_argument("run", metavar="RUN", help="a run directory")
    parser.add_argument(
        "overrides",
        nargs="*",
        default=[],
        metavar="env.KEY=VALUE",
        help="another set-up of the env, such as env.kwargs.split=test",
    )
    parser.add_argument("--checkpoint", metavar="NAME", help="best (the default), last or step_<N>")
    add_trust_option(parser)
    return parser


def _add_episode_options(parser: Parser, default: int | None) -> None:
    parser.add_argument(
        "--episodes",
        metavar="N",
        type=lambda text: convert(text, Count, "--episodes"),
        default=default,
        help=f"default: {default or 'callbacks.eval.episodes'}",
    )
    parser.add_argument(
        "--seed",
        metavar="S",
        type=lambda text: convert(text, CountOrZero, "--seed"),
        help="default: new episodes; the run's own seed repeats its evaluations",
    )
    sampling: dict[str, Any] = {"dest": "deterministic", "action": "store_false", "default": None}
    parser.add_argument("--sample", **sampling, help="sample actions, as training does")


def _policy_arguments(options: argparse.Namespace) -> dict[str, Any]:
    """The options that have been added here, as the arguments of `rlrun.evaluate` and its like."""
    names = vars(options).keys() & {"checkpoint", "trust", "episodes", "seed", "deterministic"}
    return {name: getattr(options, name) for name in names} | _env_arguments(options.overrides)


def _env_arguments(overrides: list[str]) -> dict[str, Any]:
    if not overrides:
        return {}
    from rlrun.config.resolve import values_of
    from rlrun.envs.recipe import Recipe

    known = [field.name for field in dataclasses.fields(Recipe)]
    for key in (
        override.partition("=")[0].lstrip("+") for override in overrides if "=" in override
    ):
        group, name, *_ = *key.split("."), "id"
        if group != "env":
            raise ConfigError(f"Only env. keys can be set here, and not {key}. See --help.")
        if name not in known:
            raise ConfigError(f"Unknown key env.{name}. {suggest(name, known, 'env.')}")
    return {key.removeprefix("env."): value for key, value in values_of(overrides).items()}


def _out_file(options: argparse.Namespace, stem: str, *endings: str) -> Path:
    """`--out`, or else a file in the run. One from another env goes in the working directory."""
    from rlrun.runs.directory import RunDirectory
    from rlrun.system.files import output_file

    run = RunDirectory.existing(options.run).path
    elsewhere = f"{run.resolve().name}{endings[0]}" if options.overrides else run
    return output_file(options.out or elsewhere, stem, *endings)
