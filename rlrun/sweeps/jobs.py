"""Turns a sweep's overrides into jobs, each checked as far as can be without training."""

import dataclasses
import math
import re
from itertools import islice

from hydra._internal.core_plugins.basic_sweeper import BasicSweeper
from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import Override

from rlrun.assemble.plan import giving_way, make_plan
from rlrun.assemble.training import build_run
from rlrun.config.compose import Composer
from rlrun.config.general import GeneralConfig
from rlrun.config.resolve import resolve
from rlrun.config.schema import RunConfig
from rlrun.core.secrets import masked
from rlrun.errors import ConfigError
from rlrun.runs.migration import FORMAT
from rlrun.runs.migration.sweeps import former_defaults
from rlrun.runs.sweep import Job
from rlrun.system import shell

_MOST_JOBS = 10_000


class JobMaker:
    """Turns overrides into jobs, and checks each one's config."""

    def __init__(self, composer: Composer, here: bool, version: int = FORMAT) -> None:
        """The jobs get the defaults of the release that wrote this `version` of the format."""
        self.composer, self._here, self._version = composer, here, version
        self._tried: dict[str, tuple[RunConfig, str]] = {}

    def parse(self, overrides: list[str]) -> list[Override]:
        """Of several for one key, the last."""
        with self.composer.explaining():
            parsed = OverridesParser.create(self.composer.loader).parse_overrides(overrides)
        whole = [
            each for each in parsed if not (each.is_delete() or isinstance(each.value(), dict))
        ]
        last = {key_of(each): each for each in whole}
        return [each for each in parsed if each not in whole or each is last[key_of(each)]]

    def grid(self, overrides: list[str]) -> list[Job]:
        parsed = self.parse(overrides)
        swept = [override for override in parsed if override.is_sweep_override()]
        for override in swept:
            if not override.is_discrete_sweep():
                raise ConfigError(
                    f"{key_of(override)} has an interval, which needs hydra/sweeper=optuna. "
                    "For a grid, list its values."
                )
        with self.composer.explaining():
            sizes = [len(list(islice(each.sweep_iterator(), _MOST_JOBS + 1))) for each in swept]
            if not 0 < math.prod(sizes) <= _MOST_JOBS:
                raise ConfigError(f"A sweep must have between 1 and {_MOST_JOBS:,} jobs.")
            (combinations,) = BasicSweeper.split_arguments(parsed, max_batch_size=None)
        keys = [key_of(override) for override in swept]
        return [self.job(n, list(each), keys) for n, each in enumerate(combinations, start=1)]

    def job(self, number: int, overrides: list[str], swept: list[str]) -> Job:
        label = label_of(settings := settings_of(overrides, swept))
        try:
            config: RunConfig = resolve(self.composer, overrides)
            is_general = isinstance(config, GeneralConfig)
            if pins := former_defaults(self._version, config.algo, is_general, overrides):
                overrides = [*overrides, *pins]
                config = resolve(self.composer, overrides)
            config, backend = giving_way(config, self._try)
        except ConfigError as error:
            error.args = (f"In the job {label}: {error}" if label else str(error),)
            raise
        options = [f"--config-dir={folder}" for folder in self.composer.folders]
        if self.composer.config_name != "config":
            options.append(f"--config-name={self.composer.config_name}")
        command = shell.join(["rlrun", *options, *(masked(_as_typed(each)) for each in overrides)])
        return Job(number, label, command, config.to_dict(), settings=settings, backend=backend)

    def _try(self, config: RunConfig) -> tuple[RunConfig, str]:
        """The config as it will run, and its backend. This also compiles the kernels, once for
        all workers."""
        if (likeness := repr(dataclasses.replace(config, seed=0))) not in self._tried:
            plan = make_plan(config, self._here)
            if self._here:
                build_run(plan).close()
            planned = dataclasses.replace(plan.config, device=config.device)
            self._tried[likeness] = planned, plan.backend.name
        planned, backend = self._tried[likeness]
        return dataclasses.replace(planned, seed=config.seed), backend


def key_of(override: Override) -> str:
    return override.get_key_element().lstrip("+")


def settings_of(overrides: list[str], swept: list[str]) -> dict[str, str]:
    """The values of the `swept` keys, as they would be typed."""
    typed = (_as_typed(each).partition("=") for each in overrides)
    return {key: value for key, _, value in typed if key in swept}


def label_of(settings: dict[str, str]) -> str:
    return " ".join(f"{key}={value}" for key, value in settings.items())


def _as_typed(override: str) -> str:
    return re.sub(r"='([^'\\,]*[A-Za-z/][^'\\,]*)'$", r"=\1", override.lstrip("+"))
