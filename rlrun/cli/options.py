"""Options that several commands take."""

import argparse
import tempfile
from pathlib import Path

from rlrun.cli.output import Parser
from rlrun.core.arguments import Count, CountOrZero, convert
from rlrun.errors import ConfigError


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


def add_config_options(parser: Parser) -> None:
    parser.add_argument("overrides", nargs="*", metavar="KEY=VALUE")
    parser.add_argument(
        "--config-dir", "-cd", "--config-path", "-cp", action="append", default=[], metavar="DIR"
    )
    parser.add_argument("--config-name", "-cn", default="config", metavar="NAME")
