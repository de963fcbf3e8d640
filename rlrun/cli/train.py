"""`rlrun [key=value ...]`: reads the options, then shows, trains or sweeps."""

import argparse

import rlrun
from rlrun.cli.output import Parser, say
from rlrun.errors import ConfigError


def run(arguments: list[str]) -> int:
    options = _parse(arguments)
    if options.version:
        say(f"rlrun {rlrun.__version__}")
        return 0

    # Each branch imports only what it needs, to answer quickly.
    from rlrun.config.compose import Composer
    from rlrun.config.overrides import normalize

    composer = Composer(options.config_dir, options.config_name)
    if options.help:
        from rlrun.cli.help import help_text

        say(help_text(composer))
        return 0
    if options.multirun and options.cfg:
        raise ConfigError("--cfg shows one config. Drop -m.")
    overrides = normalize(options.overrides, options.multirun)
    if options.multirun:
        from rlrun.cli.sweep import sweep

        return sweep(composer, overrides)

    from rlrun.assemble.training import assemble
    from rlrun.cli import job

    if options.cfg:
        say(job.describe(composer, overrides, options.cfg, options.package))
        return 0
    return job.train(assemble(job.resolve(composer, overrides)))


def add_config_options(parser: Parser) -> None:
    parser.add_argument("overrides", nargs="*", metavar="KEY=VALUE")
    parser.add_argument(
        "--config-dir", "-cd", "--config-path", "-cp", action="append", default=[], metavar="DIR"
    )
    parser.add_argument("--config-name", "-cn", default="config", metavar="NAME")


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
