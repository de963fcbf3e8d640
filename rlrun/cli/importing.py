"""`rlrun import FILE env=ID`: an SB3 model becomes a run, and a Zoo section an experiment."""

import argparse
import logging
from pathlib import Path
from typing import Any

import rlrun
from rlrun.cli.options import Parser
from rlrun.errors import ConfigError
from rlrun.system import shell
from rlrun.system.terminal import say

log = logging.getLogger(__name__)


def run(arguments: list[str]) -> int:
    parser = Parser(
        prog="rlrun import", description="Bring in an SB3 model, or the Zoo's settings."
    )
    parser.add_argument("file", metavar="FILE", help="a model's .zip, or a Zoo's .yml")
    parser.add_argument("overrides", nargs="*", metavar="KEY=VALUE", help="env=ID, at least")
    parser.add_argument("--vecnormalize", metavar="FILE", help="default: the one beside the model")
    parser.add_argument("--out", metavar="FILE", help="for a .yml; default: <algo>_<env>.yaml")
    options = parser.parse_intermixed_args(arguments)

    from rlrun.config.resolve import values_of

    path, keys = Path(options.file).expanduser(), values_of(options.overrides)
    if not path.exists() and Path(f"{path}.zip").is_file():  # SB3 adds the ending by itself
        path = Path(f"{path}.zip")
    if not path.is_file():
        raise ConfigError(f"There is no file {path}. Give a model's .zip, or a Zoo's .yml.")
    if not isinstance(env := keys.pop("env", None), str):
        raise ConfigError(f"Say which env {path} is for, as in env=CartPole-v1.")
    if path.suffix.lower() in (".yml", ".yaml"):
        _import_settings(path, env, keys, options)
    else:
        _import_model(path, env, keys, options)
    return 0


def _import_model(path: Path, env: str, keys: dict[str, Any], options: argparse.Namespace) -> None:
    if options.out:
        raise ConfigError("A model becomes a run, which root= and name= place. Drop --out.")
    run = rlrun.import_sb3(path, env, vecnormalize=options.vecnormalize, **keys)
    say(f"Imported as {run}. Next:\n  rlrun eval {shell.quote(run)} --episodes 100")


def _import_settings(
    path: Path, env: str, keys: dict[str, Any], options: argparse.Namespace
) -> None:
    from rlrun.runs.naming import folder_name
    from rlrun.sb3.zoo import algorithm_of, experiment_of
    from rlrun.system.files import output_file, replace_text

    algo = algorithm_of(path, keys.pop("algo", None))
    if keys or options.vecnormalize:
        what = next(iter(keys), "--vecnormalize")
        raise ConfigError(f"Settings are imported with algo= and env= alone. Drop {what}.")
    text, left_out = experiment_of(path, algo, env)
    stem = folder_name(f"{algo}_{env.rpartition(':')[2]}")
    out = output_file(options.out or ".", stem, ".yaml", ".yml")
    if out.exists() and out.read_bytes() != text.encode():
        raise ConfigError(f"{out} exists already. Name another file with --out, or delete it.")
    replace_text(out, text)
    if left_out:
        log.warning("\n  ".join(["These settings were not carried over:", *left_out]))
    whole = "" if left_out else ", with every setting"
    say(f"Wrote {out}{whole}. Next:\n  rlrun {shell.quote(f'experiment={out}')}")
