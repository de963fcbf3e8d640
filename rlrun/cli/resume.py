"""`rlrun resume RUN [key=value ...]`: continues a run in its own directory."""

import argparse
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path
from typing import Any

from rlrun.cli.options import Parser, add_trust_option
from rlrun.errors import ConfigError
from rlrun.runs.checkpoint import read_checkpoint
from rlrun.runs.directory import RunDirectory
from rlrun.runs.sweep import SweepDirectory
from rlrun.system import shell
from rlrun.system.garbage import settle
from rlrun.system.lock import RunLock
from rlrun.system.paths import as_written
from rlrun.system.terminal import say


def run(arguments: list[str]) -> int:
    parser = Parser(prog="rlrun resume", description="Continue a run from its last checkpoint.")
    parser.add_argument("run", metavar="RUN", help="a run's directory, or a sweep's")
    parser.add_argument(
        "overrides", nargs="*", default=[], metavar="KEY=VALUE", help="such as total_steps=2e5"
    )
    add_trust_option(parser)
    options = parser.parse_intermixed_args(arguments)

    from rlrun.config.trust import trusting

    with trusting(options.trust):
        if sweep := SweepDirectory.at(options.run):
            from rlrun.cli.sweep import resume as resume_sweep

            return resume_sweep(sweep, options.overrides)
        return _resume_run(options)


def _resume_run(options: argparse.Namespace) -> int:
    from rlrun.assemble.resuming import ending_of, only_a_policy, resume
    from rlrun.config.resolve import override_saved
    from rlrun.config.trust import check_trust, code_of
    from rlrun.config.validate import validate
    from rlrun.loggers.remote import send_waiting_rows
    from rlrun.training.foreground import train
    from rlrun.usercode.targets import explaining_a_move

    settle()
    directory = RunDirectory.existing(options.run)
    with closing(RunLock(directory.path)) as lock:
        manifest, written = directory.read_manifest(), directory.read_config()
        if "imported_from" in manifest:
            raise only_a_policy(directory)
        check_trust(code_of(written), directory.path)
        status, step = ending_of(directory), manifest.get("step", 0)
        if status and not options.overrides and _is_unedited(directory):
            send_waiting_rows(directory.path, written, status, step)
            say(_nothing_to_do(manifest, options.run))
            return 0
        values = override_saved(written, options.overrides)
        moves = " ".join(_moves(values)) or "env.id=NEW/PATH.py:Name"
        with explaining_a_move(f"Give the new place, as in {moves}."):
            config = validate(values, folders=[Path.cwd()])
        if status == "finished" and config.total_steps <= step:
            given = shell.join(options.overrides) or "the edit to config.yaml"
            raise ConfigError(
                f"The run has finished at step {step:,}, so {given} would change nothing. "
                "Set total_steps above that."
            )
        return train(resume(directory, lock, config))


def _moves(tree: Any, key: str = "") -> Iterator[str]:
    """An override to fill in, for each key of a config that names code in a missing file."""
    if isinstance(tree, dict | list):
        for name, item in tree.items() if isinstance(tree, dict) else enumerate(tree):
            yield from _moves(item, f"{key}.{name}" if key else str(name))
    elif isinstance(tree, str):
        file, _, name = tree.rpartition(":")
        if file.endswith(".py") and not Path(file).expanduser().exists():
            yield f"{key}=NEW/PATH/{as_written(file).name}:{name}"


def _is_unedited(directory: RunDirectory) -> bool:
    saved = read_checkpoint(directory.checkpoint("last"), "config")["config"]
    return bool(saved == directory.read_config())


def _nothing_to_do(manifest: dict[str, Any], run: str) -> str:
    if manifest["status"] == "stopped":
        return f"The run has already stopped: {manifest.get('stop_reason')}. Change that to go on."
    extend = f"rlrun resume {shell.quote(run)} total_steps={2 * manifest['step']}"
    return f"The run has already finished, at step {manifest['step']:,}. To extend it: {extend}"
