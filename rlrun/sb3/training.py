"""The settings with which a saved model was trained, as a section of the Zoo's would give them."""

import re
from contextlib import suppress
from typing import Any

from rlrun.sb3.archive import Model
from rlrun.sb3.defaults import DEFAULTS
from rlrun.sb3.inputs import numbers_in
from rlrun.sb3.pickles import read_attribute

_SCHEDULED = ("learning_rate", "clip_range", "clip_range_vf")
_NOISES = {"NormalActionNoise": "normal", "OrnsteinUhlenbeckActionNoise": "ornstein-uhlenbeck"}
_OF_THE_NETWORK = (  # the importer takes these from the weights, or refuses them
    *("net_arch", "activation_fn", "normalize_images", "use_sde"),
    *("features_extractor_class", "features_extractor_kwargs", "share_features_extractor"),
)
_NUMBER = r"([\d.]+(?:e[-+]?\d+)?)"


def settings_of(model: Model) -> tuple[dict[str, Any], list[str]]:
    """Also a line for each setting that the file holds only as code."""
    given, usual = model.attributes, DEFAULTS[model.algo]
    section = {key: given[key] for key in usual if isinstance(given.get(key), int | float | str)}
    section |= _of_the_policy(model)
    if model.algo == "sac":
        section["target_update_interval"] = given.get("target_update_interval", 1)
    readers = dict.fromkeys(_SCHEDULED, _schedule) | {"train_freq": _train_freq}
    unknown = []
    for key, read in (readers | {"action_noise": _noise}).items():
        if isinstance(given.get(key), dict):
            section |= (found := read(key, given[key]))
            unknown += [] if found else [f"{key}: it is saved as code, so SB3's default is used."]
    kind = given.get("replay_buffer_class") or {}
    if (module := kind.get("__module__")) not in (None, "stable_baselines3.common.buffers"):
        is_hindsight = module.endswith(".her_replay_buffer")
        section["replay_buffer_class"] = "HerReplayBuffer" if is_hindsight else module
        section |= _plain(given.get("replay_buffer_kwargs") or {})
    return section, unknown


def _of_the_policy(model: Model) -> dict[str, Any]:
    found = {k: v for k, v in _plain(model.policy_kwargs).items() if k not in _OF_THE_NETWORK}
    if model.algo == "a2c" and (is_rms := "RMSprop" in str(found.get("optimizer_class"))):
        others = {key: value for key, value in found.items() if not key.startswith("optimizer_")}
        return others | {"use_rms_prop": is_rms}
    return found | ({"use_rms_prop": False} if model.algo == "a2c" else {})


def _plain(attribute: dict[str, Any]) -> dict[str, Any]:
    """Without its pickle, and with only the last name of a class or of an enum's member."""
    return {
        key: re.sub(r"^(?:<class '|GoalSelection).*\.(\w+)(?:'>)?$", r"\1", value)
        if isinstance(value, str)
        else value
        for key, value in attribute.items()
        if not key.startswith(":")
    }


def _schedule(key: str, attribute: dict[str, Any]) -> dict[str, Any]:
    shown = str({name: value for name, value in attribute.items() if name != ":serialized:"})
    if constant := re.search(rf"ConstantSchedule.*\bval\W+{_NUMBER}", shown):
        return {key: float(constant[1])}
    if linear := re.search(rf"SimpleLinearSchedule.*\binitial_value\W+{_NUMBER}", shown):
        return {key: f"lin_{linear[1]}"}
    to_zero = r"end\W+0(?:\.0)?\W+end_fraction\W+1\b"
    falling = re.search(rf"LinearSchedule.*start\W+{_NUMBER}\W+{to_zero}", shown)
    return {key: f"lin_{falling[1]}"} if falling else {}


def _train_freq(key: str, attribute: dict[str, Any]) -> dict[str, Any]:
    with suppress(Exception):  # a damaged pickle can raise almost anything
        count, unit = read_attribute(attribute).arguments
        return {key: [int(count), str(unit.arguments[-1]).lower()]}
    return {}


def _noise(key: str, attribute: dict[str, Any]) -> dict[str, Any]:
    shown = str(attribute.get("_base_noise") or attribute[":type:"])
    kind = next((ours for theirs, ours in _NOISES.items() if theirs in shown), None)
    sigmas = set(numbers_in(attribute.get("_sigma") or shown.partition("sigma=")[2]).tolist())
    return {"noise_type": kind, "noise_std": sigmas.pop()} if kind and len(sigmas) == 1 else {}
