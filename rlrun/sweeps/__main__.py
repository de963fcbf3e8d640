"""The process that runs a sweep's launcher. `rlrun -m` starts it, and watches the directory."""

import os
import secrets
import sys
from contextlib import closing
from pathlib import Path

from rlrun.config.compose import Composer
from rlrun.config.trust import trusting
from rlrun.core.secrets import masked
from rlrun.errors import ConfigError, Interrupted, RunError
from rlrun.runs.sweep import SweepDirectory
from rlrun.sweeps.jobs import JobMaker
from rlrun.sweeps.launching import Launcher
from rlrun.sweeps.plugins import Plugins
from rlrun.sweeps.task import Task
from rlrun.system.children import when_untied
from rlrun.system.lock import RunLock
from rlrun.system.process import hiding_arguments
from rlrun.system.terminal import report


def launch(sweep: SweepDirectory) -> None:
    """Hands a sweep's jobs to its launcher."""
    manifest = sweep.read()
    plugins = Plugins(**manifest["hydra"])
    # Slurm's jobs outlive the terminal that submitted them. The others save and end.
    on_slurm = plugins.launcher_kind == "submitit_slurm"
    when_untied(lambda: os._exit(0) if on_slurm else sweep.set_stopping(True))

    composer = Composer(
        manifest["config_dirs"] if manifest["search"] else (), manifest["config_name"]
    )
    task = Task(str(sweep.path), secrets.token_hex(8), str(Path.cwd()), plugins.launcher_kind)
    task.mark.touch()
    launcher = Launcher(sweep, plugins, task)
    if manifest["search"]:
        from rlrun.sweeps.search.searching import Search

        maker = JobMaker(composer, not plugins.is_remote, manifest["search"]["format"])
        Search(sweep, manifest["search"], plugins.sweeper, maker, launcher).run()
    else:
        launcher.run([job for job in sweep.jobs() if job.status == "pending"])


def main(sweep: SweepDirectory) -> int:
    # The command that started this process has vouched for the sweep.
    with closing(RunLock(sweep.launcher)), hiding_arguments([]), trusting():
        try:
            launch(sweep)
        except Interrupted:
            pass
        except Exception as error:
            report(error)
            message = str(error)
            if not isinstance(error, ConfigError | RunError):
                output = sweep.launcher / "output.log"
                message = f"The launcher failed: {error!r:.300}. See {output}"
            (sweep.launcher / "error").write_text(masked(message), encoding="utf-8")
            return 2 if isinstance(error, ConfigError) else 1
    return 0


if __name__ == "__main__":
    sys.exit(main(SweepDirectory(Path(sys.argv[1]))))
