"""What makes the scores of two runs comparable, and what the configs alone do not show of that."""

import os
from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any

from rlrun.analysis.records import Record
from rlrun.core.values import map_texts
from rlrun.envs.recipe import RANDOM, SELF

_OF_THE_TASK, _OF_LEARNING = "env.checksum.", "checksum."  # the keys that `with_versions` adds
_TASK_KEYS = (
    *("env.kwargs.", "env.eval_kwargs.", "env.eval_id", "env.wrappers", "env.max_episode_steps"),
    *("env.test_kwargs.", "env.eval_cases", "env.test_cases", "env.fixed.", "env.sides"),
    *("env.changed_by", "callbacks.eval.max_steps", _OF_THE_TASK),
)


def task_settings(settings: Mapping[str, Any]) -> dict[str, Any]:
    """Those of a run's flat settings that must be the same, besides `env.id`. Defaults are left
    out."""
    chosen = {k: v for k, v in settings.items() if k.startswith(_TASK_KEYS) and v not in (None, [])}
    return chosen | rules_of_scoring(settings)


def rules_of_scoring(settings: Mapping[str, Any]) -> dict[str, Any]:
    """The part of `task_settings` that looks like a choice of how to train, and is not."""
    opponent = settings.get("env.eval_opponent") or settings.get("env.opponent")
    rules = {} if opponent in (None, SELF, RANDOM) else {"env.eval_opponent": opponent}
    defaults = {"env.vector": False, "env.raw_scores": False, "env.atari": True}
    return rules | {
        k: settings[k] for k, usual in defaults.items() if settings.get(k, usual) != usual
    }


def with_versions(records: list[Record]) -> list[Record]:
    """Where runs had unlike code or files of one name, each gets its checksum as a setting. Where
    they had the same in unlike folders, all get the first one's path."""
    versions = _versions(records)
    first_paths: dict[tuple[str, str], str] = {}
    found = []
    for record in records:
        added, moved = dict[str, str](), dict[str, str]()
        kinds = {_OF_LEARNING: record.learning_sums, _OF_THE_TASK: record.task_sums}
        for prefix, sums in kinds.items():
            for path, checksum in sums.items():
                name = _short(path)
                fitting = [each for each in versions[name] if each.startswith(checksum)]
                if checksum and len(fitting) == 1:
                    moved[path] = first_paths.setdefault((name, fitting[0]), path)
                    added |= {prefix + name: fitting[0]} if len(versions[name]) > 1 else {}
        env, settings = _renamed([record.env, record.settings], moved)
        found.append(replace(record, env=env, settings=settings | added))
    return found


def notices_of_versions(records: list[Record]) -> list[str]:
    """A sentence for each thing whose versions have kept runs apart."""
    users: dict[str, dict[str, Record]] = defaultdict(dict)
    for record in records:
        for key, checksum in record.settings.items():
            if key.startswith((_OF_THE_TASK, _OF_LEARNING)):
                users[key.partition("checksum.")[2]].setdefault(checksum, record)
    return [
        f"{name} was not the same for {runs[0].path} and {runs[1].path}, so they are kept apart."
        for name, each in users.items()
        if len(runs := list(each.values())) > 1
    ]


def _versions(records: Iterable[Record]) -> dict[str, set[str]]:
    """By name. A checksum that is the beginning of another is no version of its own."""
    seen = defaultdict(set)
    for record in records:
        for path, checksum in (record.learning_sums | record.task_sums).items():
            seen[_short(path)].add(checksum)
    return {
        name: {a for a in sums if not any(b != a and b.startswith(a) for b in sums)}
        for name, sums in seen.items()
    }


def _renamed(tree: Any, paths: Mapping[str, str]) -> Any:
    return map_texts(tree, lambda text: paths.get(text, text))


def _short(path: str) -> str:
    return path.rpartition(os.sep)[2] if os.path.isabs(path) else path  # noqa: PTH117
