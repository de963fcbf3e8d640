"""What resuming a sweep would run, for `config.trust` to check."""

import json
import re
from pathlib import Path
from typing import Any

from rlrun.config.trust import code_of, described_file
from rlrun.core.secrets import without_passwords
from rlrun.runs.sweep import SweepDirectory

_LOCAL_LAUNCHERS = (
    "hydra._internal.core_plugins.basic_launcher.BasicLauncher",
    "hydra_plugins.hydra_joblib_launcher.joblib_launcher.JoblibLauncher",
)
# An override that cannot name code or a file: a number, a word, or a list or range of those.
_HARMLESS = re.compile(
    r"\+*(?!experiment|python_path|logger|env\.(eval_)?opponent|env\.fixed)[\w.]+="
    r"(?:[\w\s,'\[\]()+-]|(?<=\w):(?=\d|true|false)|[{}]|(?<=\d)\.)*"
)
_PLAIN_LOGGER = r"logger=(?:console|csv|json|tensorboard|default|none|[',\[\]])+"


def code_of_sweep(sweep: SweepDirectory) -> list[str]:
    manifest, code = sweep.read(), []
    for job in sweep.jobs():
        code += code_of(job.config or {})
        code += code_of(run.read_config()) if (run := sweep.run_of(job)) else []
        code += _of_overrides(job.changes)
    code += [described_file(file) for file in sweep.path.glob("code/**/*") if file.is_file()]
    code += _of_plugins(**manifest["hydra"])
    if "CmaEs" in str(manifest["hydra"]["sweeper"].get("sampler")):
        code.append(f"what Optuna's CMA-ES has pickled in {sweep.path.resolve()}")
    folders = [manifest["cwd"]] if Path(manifest["cwd"]).resolve() != Path.cwd() else []
    if search := manifest["search"]:
        folders += manifest["config_dirs"]
        ranges = [f"{key}={values}" for key, values in search["space"].items()]
        seeds = [f"seed={seed}" for seed in search["seeds"]]
        code += _of_overrides([*search["fixed"], *search["sample"]["overrides"], *ranges, *seeds])
        code += code_of(search["sample"]["config"])
    code += [f"the files in {Path(each).resolve()}" for each in folders if Path(each).exists()]
    return list(dict.fromkeys(code))


def own_code_of_sweep(sweep: SweepDirectory) -> list[str]:
    """With the folder that it began in, so that it can be resumed from any other."""
    return [*code_of_sweep(sweep), f"the files in {Path(sweep.read()['cwd']).resolve()}"]


def _of_overrides(overrides: list[str]) -> list[str]:
    unsure = (each for each in overrides if not _HARMLESS.fullmatch(each))
    return [f"the setting {each}" for each in unsure if not re.fullmatch(_PLAIN_LOGGER, each)]


def _of_plugins(launcher: dict[str, Any], sweeper: dict[str, Any]) -> list[str]:
    code = []
    if (
        launcher.get("_target_") not in _LOCAL_LAUNCHERS
        or json.dumps(launcher).count("_target_") > 1
    ):
        code.append(f"the launcher {json.dumps(launcher, sort_keys=True)}")
    sampler = (sweeper.get("sampler") or {}).get("_target_")
    if sampler and not re.fullmatch(r"optuna\.samplers\.\w+Sampler", sampler):
        code.append(sampler)
    if sweeper.get("storage"):
        code.append(f"the storage {without_passwords(sweeper['storage'])}")
    return code
