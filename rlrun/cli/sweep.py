"""`rlrun -m`: Hydra's multirun, with every job checked before the first starts."""

import math
from itertools import islice

from hydra._internal.core_plugins.basic_sweeper import BasicSweeper
from hydra.core.override_parser.overrides_parser import OverridesParser

from rlrun.assemble.plan import make_plan
from rlrun.assemble.training import assemble
from rlrun.cli import job
from rlrun.cli.output import report, say
from rlrun.config.compose import Composer
from rlrun.errors import ConfigError

_MOST_JOBS = 10_000


def sweep(composer: Composer, overrides: list[str]) -> int:
    with composer.explaining():
        parsed = OverridesParser.create(composer.loader).parse_overrides(overrides)
        sweeps = (
            o.sweep_iterator() for o in parsed if o.is_sweep_override() and o.is_discrete_sweep()
        )
        if math.prod(len(list(islice(values, _MOST_JOBS + 1))) for values in sweeps) > _MOST_JOBS:
            raise ConfigError(f"A sweep has at most {_MOST_JOBS:,} jobs. Split it.")
        (jobs,) = BasicSweeper.split_arguments(parsed, max_batch_size=None)
    for override in parsed:
        if override.is_hydra_override():
            raise ConfigError(
                f"{override.input_line}: a sweep runs its jobs in turn, in one process."
            )
    swept = {override.get_key_element() for override in parsed if override.is_sweep_override()}
    labels = [
        " ".join(o.lstrip("+") for o in each if o.partition("=")[0] in swept) for each in jobs
    ]
    for label, each in zip(labels, jobs, strict=True):
        try:
            make_plan(job.resolve(composer, each, quiet=True))
        except ConfigError as error:
            raise ConfigError(f"In the job {label}: {error}" if label else str(error)) from None

    failed = []
    for number, (label, each) in enumerate(zip(labels, jobs, strict=True), start=1):
        say(f"\nJob {number} of {len(jobs)}: {label}")
        try:
            if code := job.train(assemble(job.resolve(composer, each))):
                return code  # a signal ends the whole sweep
        except Exception as error:
            report(error)
            failed.append(label)
    say(f"\n{len(jobs) - len(failed)} of {len(jobs)} jobs succeeded.")
    for label in failed:
        say(f"Failed: {label}")
    return 1 if failed else 0
