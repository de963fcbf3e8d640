"""`rlrun resume RUN [key=value ...]`: continues a run in its own directory."""

import shlex
from contextlib import ExitStack
from pathlib import Path

from rlrun.cli.output import Parser, say


def run(arguments: list[str]) -> int:
    parser = Parser(prog="rlrun resume", description="Continue a run from its last checkpoint.")
    parser.add_argument("run", metavar="RUN", help="a run directory")
    parser.add_argument("overrides", nargs="*", metavar="KEY=VALUE", help="such as total_steps=2e5")
    options = parser.parse_intermixed_args(arguments)

    from rlrun.assemble.resuming import resume
    from rlrun.cli import job
    from rlrun.config.compose import override_saved
    from rlrun.config.validate import validate
    from rlrun.errors import ConfigError
    from rlrun.runs.directory import RunDirectory
    from rlrun.runs.lock import RunLock

    directory = RunDirectory.existing(options.run)
    with ExitStack() as stack:
        lock = RunLock(directory.path)
        stack.callback(lock.release)
        manifest = directory.read_manifest()
        status, step = manifest.get("status"), manifest.get("step", 0)
        extend = f"rlrun resume {shlex.quote(options.run)} total_steps={2 * step}"
        if status == "finished" and not options.overrides:
            say(f"The run has already finished, at step {step:,}. To extend it: {extend}")
            return 0
        if status == "stopped" and not options.overrides:
            say(
                f"The run has already stopped: {manifest['stop_reason']}. "
                f"To go on, change or remove that callback."
            )
            return 0
        values = override_saved(directory.read_config(), options.overrides)
        config = validate(values, folders=[Path.cwd()])
        if status == "finished" and config.total_steps <= step:
            raise ConfigError(
                f"The run has finished at step {step:,}, so {shlex.join(options.overrides)} "
                "would change nothing. Set total_steps above that."
            )
        return job.train(resume(directory, lock, config))
