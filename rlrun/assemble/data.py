"""The part of a set-up that concerns `data=`."""

import functools
import itertools
import logging
from collections.abc import Iterable
from contextlib import suppress

import numpy as np
from gymnasium.envs.registration import parse_env_id

from rlrun.algos.base.algorithm import Algorithm
from rlrun.algos.base.off_policy import OffPolicyAlgorithm
from rlrun.algos.base.offline import OfflineAlgorithm
from rlrun.callbacks import Curriculum, StopOnEpisodes
from rlrun.config.schema import RunConfig
from rlrun.envs.checks.inspection import EnvInfo
from rlrun.envs.making import atari
from rlrun.envs.making.lookup import find_env
from rlrun.errors import ConfigError
from rlrun.experience.buffer.buffer import Buffer
from rlrun.experience.data.audit import Audit, LiveEnv
from rlrun.experience.data.encoding import RecordingEncoder
from rlrun.experience.data.filling import fill_buffer
from rlrun.experience.data.reading import Recording, open_recording
from rlrun.policy import Learner

log = logging.getLogger(__name__)

_SAMPLED_RESETS, _SAMPLED_STEPS = 40, 20


def check_use_of_data(
    config: RunConfig, algorithm: Algorithm[Learner], callbacks: Iterable[type]
) -> None:
    """Refuses an algorithm that lacks its data, and what data cannot be paired with."""
    name = algorithm.name
    if isinstance(algorithm, OfflineAlgorithm):
        if not config.data:
            raise ConfigError(f"{name} learns from recorded steps. Add data=FILE.npz.")
        for key, is_set in (
            ("n_envs", config.n_envs > 1),
            ("env.workers", config.env.asks_for_workers),
        ):
            if is_set:
                raise ConfigError(f"{name} collects nothing, so it has no use for {key}. Drop it.")
        for kind in callbacks:
            if issubclass(kind, Curriculum | StopOnEpisodes):
                raise ConfigError(f"{name} plays no training episodes. Drop the {kind.__name__}.")
        if config.normalize.reward and not algorithm.needs_rewards:
            raise ConfigError(f"{name} uses no rewards. Drop normalize.reward=true.")
    elif config.data and algorithm.is_bandit:
        raise ConfigError(f"{name} cannot take data=. Give it a CSV log, with env=table.")
    elif config.data and not isinstance(algorithm, OffPolicyAlgorithm):
        raise ConfigError(
            f"{name} learns only from its own steps, so it cannot take data=. Train algo=bc on "
            "the data, and then give that run as init_from=RUN."
        )
    elif config.data and algorithm.relabels_goals:
        raise ConfigError(
            "algo.replay=hindsight cannot take data=, which lacks the infos that relabelling "
            "needs. Train algo=bc on the data, and then give that run as init_from=RUN."
        )


def open_data(config: RunConfig, algorithm: Algorithm[Learner], env: EnvInfo) -> RecordingEncoder:
    """Checks that the arrays are those that the env and the algorithm need, and reads no row."""
    assert config.data
    recording = open_recording(config.data, env.spaces.mask.name if env.spaces.mask else None)
    with_rewards = not isinstance(algorithm, OfflineAlgorithm) or algorithm.needs_rewards
    data = RecordingEncoder(recording, env.spaces, with_rewards)
    if isinstance(algorithm, OffPolicyAlgorithm):
        if data.lacks_masks:
            raise ConfigError(
                f"{recording.label} has no array named masks, and {algorithm.name} would value "
                "illegal actions without it. Add it, or set env.mask=none."
            )
        if recording.n_rows > algorithm.buffer_size:
            raise ConfigError(
                f"algo.buffer_size={algorithm.buffer_size} cannot hold the {recording.n_rows:,} "
                f"rows of {recording.label}. Raise it."
            )
    return data


def data_notices(data: RecordingEncoder, is_offline: bool) -> list[str]:
    use = "A step is one gradient step" if is_offline else "They fill the buffer first"
    lines = [f"Data: {data.recording.n_rows:,} rows of {data.recording.label}. {use}"]
    if data.unused:
        lines.append(f"Leaving out these arrays of the data: {', '.join(data.unused)}")
    if data.lacks_masks:
        lines.append("The data has no masks, so training counts every action as legal")
    return lines


def load_data(buffer: Buffer, data: RecordingEncoder, env: EnvInfo, is_new: bool) -> int:
    """Returns the data's checksum. The data of a run that `is_new` is audited."""
    recipe, audit = env.recipe, Audit(data) if is_new else None
    if is_new:
        _check_origin(data.recording, recipe.id)
    is_atari = atari.wants_preprocessing(recipe, find_env(recipe.id, recipe.vector))
    checksum = fill_buffer(buffer, data, is_atari, audit)
    if audit:
        audit.conclude(functools.cache(functools.partial(_sample, env)))
    if lost := data.recording.n_rows - int(buffer.columns.valid[: len(buffer)].sum()):
        log.info(f"Leaving out {lost:,} rows that end an episode and do not show where they led")
    return checksum


def _check_origin(recording: Recording, env_id: str) -> None:
    """An env that is given by its class may be anything, so that is the way to insist."""
    theirs = recording.env_id
    if theirs and ":" not in env_id and parse_env_id(theirs)[1] != parse_env_id(env_id)[1]:
        raise ConfigError(f"{recording.label} was recorded in another env. Use env={theirs}.")


def _sample(info: EnvInfo) -> LiveEnv:
    rng, vectors, changes = np.random.default_rng(0), [], []
    entries = info.spaces.observations.flat
    width = sum(entry.width for entry in entries)
    low, high = np.full(width, -np.inf), np.full(width, np.inf)
    with info.trial_env(seed=0) as env:
        for seed in range(_SAMPLED_RESETS):
            env.reset(seed)
            vectors.append(env.obs.get("vector", low)[:width])
        with suppress(Exception):  # learning from data takes no env that can be played
            for _ in range(_SAMPLED_STEPS):
                before, has_ended = env.obs, env.step(env.random_action(rng))[2]
                changes.append(any((before[name] != env.obs[name]).any() for name in before))
                if has_ended:
                    env.reset()
        starts = itertools.accumulate((entry.width for entry in entries), initial=0)
        for entry, start in zip(entries, starts, strict=False):
            if entry.kind == "real":
                space = entry.part_of(env.env.observation_space)
                place = slice(start, start + entry.width)
                low[place], high[place] = space.low.ravel(), space.high.ravel()
    return LiveEnv(np.array(vectors), low, high, sum(changes) / _SAMPLED_STEPS)
