"""The verbs that use a trained policy: `rlrun video|record|export RUN [env.KEY=VALUE ...]`."""

import argparse
import dataclasses
from pathlib import Path
from typing import Any

import rlrun
from rlrun.cli.options import Parser, add_trust_option
from rlrun.core.arguments import Count, CountOrZero, convert
from rlrun.core.text import table
from rlrun.errors import ConfigError, suggest
from rlrun.runs.naming import folder_name
from rlrun.system.terminal import say


def video(arguments: list[str]) -> int:
    parser = policy_parser("video", "Film a checkpoint. It needs no display.")
    add_episode_options(parser, default=1)
    parser.add_argument("--out", metavar="FILE", help=".mp4 or .gif; default: RUN/video.mp4")
    parser.add_argument("--role", metavar="NAME", help="whose episodes, if there are several roles")
    options = parser.parse_intermixed_args(arguments)

    path = _out_file(options, "video", ".mp4", ".gif")
    result = rlrun.record_video(options.run, path, role=options.role, **policy_arguments(options))
    say(f"Wrote {path}: {result.lengths.sum():,} steps, mean reward {result.mean_reward:.5g}.")
    return 0


def record(arguments: list[str]) -> int:
    parser = policy_parser("record", "Write a policy's episodes, for data=.")
    add_episode_options(parser, default=100)
    parser.add_argument("--out", metavar="FILE", help="a .npz file; default: RUN/episodes.npz")
    options = parser.parse_intermixed_args(arguments)

    path = _out_file(options, "episodes", ".npz")
    result = rlrun.record_data(options.run, path, **policy_arguments(options))
    say(
        f"Wrote {path}: {len(result.rewards):,} episodes, {result.lengths.sum():,} steps, mean "
        f"reward {result.mean_reward:.5g}."
    )
    return 0


def export(arguments: list[str]) -> int:
    parser = policy_parser("export", "Write a policy as ONNX, and verify it.")
    parser.add_argument("--out", metavar="FILE", help="default: RUN/policy.onnx, or ROLE.onnx")
    parser.add_argument("--role", metavar="NAME", help="which policy, if each role has one")
    parser.add_argument("--sample", action="store_true", help="draw actions, as a mixed strategy")
    options = parser.parse_intermixed_args(arguments)

    path = _out_file(options, folder_name(options.role) if options.role else "policy", ".onnx")
    chosen = {"role": options.role, "sample": options.sample}
    rlrun.export_onnx(options.run, path, **chosen, **policy_arguments(options))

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


def policy_parser(verb: str, description: str, subject: str = "a run directory") -> Parser:
    """With the arguments that all these verbs take."""
    parser = Parser(prog=f"rlrun {verb}", description=description)
    parser.add_argument("run", metavar="RUN", help=subject)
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


def add_episode_options(parser: Parser, default: int | None) -> None:
    """With no `default`, the run says how many episodes."""
    parser.add_argument(
        "--episodes",
        metavar="N",
        type=lambda text: convert(text, Count, "--episodes"),
        default=default,
        help=f"default: {default or 'any test cases, 100 with --against, or else as the run'}",
    )
    parser.add_argument(
        "--seed",
        metavar="S",
        type=lambda text: convert(text, CountOrZero, "--seed"),
        help="default: new episodes; the run's own seed repeats its evaluations",
    )
    sampling: dict[str, Any] = {"dest": "deterministic", "action": "store_false", "default": None}
    parser.add_argument("--sample", **sampling, help="sample actions, as training does")


def policy_arguments(options: argparse.Namespace) -> dict[str, Any]:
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
