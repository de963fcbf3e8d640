"""`rlrun [key=value ...]`: reads the options, then shows, trains or sweeps."""

import argparse
from typing import TYPE_CHECKING, Any

from rlrun.cli.options import Parser, add_config_options
from rlrun.core.version import __version__
from rlrun.errors import ConfigError, suggest
from rlrun.system.garbage import collecting_rarely, settle
from rlrun.system.terminal import say

if TYPE_CHECKING:
    from rlrun.config.compose import Composer


def run(arguments: list[str]) -> int:
    options = _parse(arguments)
    if options.version:
        say(f"rlrun {__version__}")
        return 0

    # Each branch imports only what it needs, to answer quickly.
    with collecting_rarely():
        from rlrun.config.compose import Composer

        composer = Composer(options.config_dir, options.config_name)
    if options.help:
        from rlrun.cli.help import help_text

        say(help_text(composer))
        return 0

    with collecting_rarely():
        from rlrun.config.trust import trusting

    with trusting(options.trust):
        return _act(composer, options)


def _act(composer: "Composer", options: argparse.Namespace) -> int:
    from rlrun.config.overrides import normalize

    if options.multirun and options.cfg:
        raise ConfigError("--cfg shows one config. Drop -m.")
    if options.multirun:
        from rlrun.cli.sweep import start

        return start(composer, options.overrides)
    overrides = normalize(options.overrides, multirun=False, shown_only=bool(options.cfg))

    if options.cfg:
        say(_describe(composer, overrides, options.cfg, options.package))
        return 0
    with collecting_rarely():
        from rlrun.assemble.training import assemble
        from rlrun.config.resolve import resolve
        from rlrun.training.foreground import train

        settle()
        training = assemble(resolve(composer, overrides))
    return train(training)


def _describe(composer: "Composer", overrides: list[str], part: str, package: str | None) -> str:
    from omegaconf import OmegaConf

    from rlrun.config.resolve import resolve
    from rlrun.runs.documents import config_text

    shown: Any = {} if part == "hydra" else resolve(composer, overrides).to_dict()
    if part != "job":
        hydra = composer.with_hydra(overrides).hydra
        shown["hydra"] = OmegaConf.to_container(hydra, enum_to_str=True)
    for key in package.split(".") if package else ():
        known = list(shown) if isinstance(shown, dict) else []
        if key not in known:
            raise ConfigError(f"The config has no section {package}. {suggest(key, known)}")
        shown = shown[key]
    return config_text(shown).removesuffix("...\n").rstrip()


def _parse(arguments: list[str]) -> argparse.Namespace:
    parser = Parser(prog="rlrun", add_help=False)
    add_config_options(parser)
    parser.add_argument("--help", "-h", action="store_true")
    parser.add_argument("--version", action="store_true")
    parser.add_argument("--multirun", "-m", action="store_true")
    parser.add_argument("--cfg", "-c", choices=["job", "hydra", "all"])
    parser.add_argument("--package", "-p")
    parser.add_argument("--resolve", action="store_true")  # Hydra's flag; here --cfg always does
    return parser.parse_intermixed_args(arguments)
