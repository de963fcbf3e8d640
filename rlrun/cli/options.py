"""The parser, and the options that several commands take."""

import argparse
import dataclasses
import re
from pathlib import Path
from typing import Any, NoReturn

from rlrun.core.arguments import Count, CountOrZero, convert
from rlrun.errors import ConfigError, nearest, suggest


class Parser(argparse.ArgumentParser):
    """Raises `ConfigError`, with the nearest option, where argparse would exit."""

    def __init__(self, **options: Any) -> None:
        super().__init__(allow_abbrev=False, **options)

    def error(self, message: str) -> NoReturn:
        unknown = re.match(r"unrecognized arguments: (-[^\s=]+)", message)
        match = unknown and nearest(unknown[1], self._option_string_actions)
        advice = f"Did you mean {match}?" if match else f"See `{self.prog} --help`."
        raise ConfigError(f"{message[0].upper()}{message[1:]}. {advice}")


def add_checkpoint_options(parser: Parser) -> None:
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


def add_trust_option(parser: Parser) -> None:
    parser.add_argument("--trust", action="store_true", help="run the code that the run names")


def add_episode_options(parser: Parser, default: int | None) -> None:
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


def out_file(options: argparse.Namespace, stem: str, *endings: str) -> Path:
    """`--out`, or else a file in the run. One from another env goes in the working directory."""
    from rlrun.runs.directory import RunDirectory
    from rlrun.system.files import output_file

    run = RunDirectory.existing(options.run).path
    elsewhere = f"{run.resolve().name}{endings[0]}" if options.overrides else run
    return output_file(options.out or elsewhere, stem, *endings)


def add_config_options(parser: Parser) -> None:
    parser.add_argument("overrides", nargs="*", metavar="KEY=VALUE")
    parser.add_argument(
        "--config-dir", "-cd", "--config-path", "-cp", action="append", default=[], metavar="DIR"
    )
    parser.add_argument("--config-name", "-cn", default="config", metavar="NAME")
    add_trust_option(parser)
