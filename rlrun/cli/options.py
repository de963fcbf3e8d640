"""The parser, and the options that several commands take."""

import argparse
import re
from typing import Any, NoReturn

from rlrun.errors import ConfigError, nearest


class Parser(argparse.ArgumentParser):
    """Raises `ConfigError`, with the nearest option, where argparse would exit."""

    def __init__(self, **options: Any) -> None:
        super().__init__(allow_abbrev=False, **options)

    def error(self, message: str) -> NoReturn:
        unknown = re.match(r"unrecognized arguments: (-[^\s=]+)", message)
        match = unknown and nearest(unknown[1], self._option_string_actions)
        advice = f"Did you mean {match}?" if match else f"See `{self.prog} --help`."
        raise ConfigError(f"{message[0].upper()}{message[1:]}. {advice}")


def add_trust_option(parser: Parser) -> None:
    parser.add_argument("--trust", action="store_true", help="run the code that the run names")


def add_config_options(parser: Parser) -> None:
    parser.add_argument("overrides", nargs="*", metavar="KEY=VALUE")
    parser.add_argument(
        "--config-dir", "-cd", "--config-path", "-cp", action="append", default=[], metavar="DIR"
    )
    parser.add_argument("--config-name", "-cn", default="config", metavar="NAME")
    add_trust_option(parser)
