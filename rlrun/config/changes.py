"""Which settings may change when a run is resumed."""

import re
from collections.abc import Mapping
from fnmatch import fnmatchcase
from typing import Any

from rlrun.core.secrets import has_reference
from rlrun.core.state import flatten
from rlrun.errors import ConfigError
from rlrun.system.paths import as_written
from rlrun.usercode.targets import Spec, build, is_ours, is_process_only

# No saved state has a shape or a meaning that depends on these. The first match decides. Each
# algorithm answers for its own keys.
_CHANGEABLE = {
    "total_steps schedule_steps log_every backend device threads python_path logger.*": True,
    "callbacks.eval.every callbacks.eval.render": True,
    "callbacks.eval.test_* env.test_* env.baseline": True,  # the closing test picks nothing
    "callbacks.eval.* callbacks.epsilon.eval": False,  # scores would stop being comparable
    "callbacks.*": True,
    "env.workers env.worker_timeout env.restarts env.cluster": True,
    "env.native env.repeat_side_effects": True,
}
_IDS = ("env.id", "env.eval_id")
_SUPPLIED = (*_IDS, "env.kwargs.", "env.eval_kwargs.")
_PATHS = (
    *_IDS,
    "env.eval_opponent",
    "env.kwargs.path",
    "algo._target_",
    "algo.network._target_",
)


def check_changes(old: Mapping[str, Any], new: Mapping[str, Any]) -> dict[str, Any]:
    """The keys that differ, with their new values. Refuses any that cannot change."""
    before, after = _leaves(old), _leaves(new)
    changes = {
        key: after.get(key) for key in before | after if _differ(before.get(key), after.get(key))
    }
    # A program may pass the env again in any form, and the resume then checks that it is the same.
    ids = [each.get(key) for key in _IDS if key in changes for each in (before, after)]
    has_new_env = any(map(is_process_only, ids))
    for key, value in changes.items():
        is_new_callback = key.startswith("callbacks.") and key.split(".")[1] not in old["callbacks"]
        is_supplied = is_process_only(before.get(key)) or (
            has_new_env and key.startswith(_SUPPLIED)
        )
        if not (
            is_new_callback or is_supplied or _may_change(key, before.get(key), value, new["algo"])
        ):
            error = refusal(f"{key} (from {before.get(key)} to {value})")
            if key.startswith("algo.") and not is_ours(type(build(new["algo"]))):
                hint = "If no saved state depends on it, list it in your algorithm's `changeable`."
                raise ConfigError(f"{error} {hint}")
            raise error
    return changes


def refusal(what: str) -> ConfigError:
    """The error for a change that a resumed run cannot make."""
    return ConfigError(
        f"A resumed run cannot change {what}. To start a new run from this one's policy, "
        "use init_from=RUN."
    )


def _leaves(config: Mapping[str, Any]) -> dict[str, Any]:
    """Each wrapper's keys count singly."""
    env = config["env"] | {"wrappers": dict(enumerate(config["env"]["wrappers"]))}
    return flatten({**config, "env": env})


def _without_references(text: str) -> str:
    return re.sub(r"\$\{.*?\}", "", text)


def _differ(old: Any, new: Any) -> bool:
    return bool(old != new) and repr(old) != repr(new)  # NaN differs even from itself


def _may_change(key: str, old: Any, new: Any, algo: Spec) -> bool:
    if has_reference(old) and has_reference(new):
        return _without_references(old) == _without_references(new)  # a secret that was renewed
    if key == "data":
        return bool(old and new)  # a file that has moved; the resume checks that it is the same
    if key == "env.opponent" and all(as_written(str(each)).is_absolute() for each in (old, new)):
        return True  # a run or a file that has moved; the resume checks that it is the same
    if fnmatchcase(key, "env.wrappers.*._target_") or key in _PATHS:
        before, now = as_written(str(old)), as_written(str(new))
        return before.name == now.name != str(old)  # the same file, in a folder that has moved
    if key.startswith("algo."):
        return build(algo).may_change(key.removeprefix("algo."), old, new)
    for patterns, allowed in _CHANGEABLE.items():
        if any(fnmatchcase(key, pattern) for pattern in patterns.split()):
            return allowed
    return False
