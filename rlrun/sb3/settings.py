"""Turns SB3's and the Zoo's settings into rlrun's keys, and lists what has no counterpart."""

import importlib.util
from collections.abc import Mapping
from typing import Any

from rlrun.core.arguments import Count, Fraction, convert
from rlrun.errors import ConfigError, nearest
from rlrun.sb3.defaults import DEFAULTS, NET_ARCH_AFTER_CNN
from rlrun.sb3.expressions import read_expression

ACTIVATIONS = {"ReLU": "relu", "Tanh": "tanh", "ELU": "elu", "GELU": "gelu", "SiLU": "silu"}

_POLICIES = ("Mlp", "Cnn", "MultiInput", "MlpLstm", "CnnLstm", "MultiInputLstm")
_OF_GSDE = ("sde_sample_freq", "use_sde_at_warmup", "use_expln", "full_std", "clip_mean")
_WITHOUT_EFFECT = (
    *("optimize_memory_usage", "verbose", "device", "tensorboard_log", "stats_window_size"),
    *("rms_prop_eps", "copy_info_dict"),
)
# The one value of each that rlrun has, and what it does in place of any other.
_FIXED: dict[str, tuple[Any, str]] = {
    "use_rms_prop": (False, "rlrun's A2C uses Adam, and not RMSprop"),
    "optimizer_class": ("Adam", "rlrun uses Adam"),
    "optimizer_kwargs": ({}, "Adam has the settings that SB3 gives it"),
    "n_critics": (2, "this algorithm has two critics. TQC and TD3 take any number"),
    "target_update_interval": (1, "the target moves at each gradient step. Divide algo.tau by it"),
    "enable_critic_lstm": (True, "the critic has an LSTM of its own"),
    "shared_lstm": (False, "the actor and the critic each have an LSTM"),
    "n_lstm_layers": (1, "there is one recurrent layer. Raise algo.recurrent_size instead"),
    "normalize_images": (True, "images are always scaled by their space's upper bound"),
    "squash_output": (False, "the nearest is algo.squash_mean=true"),
    "batch_norm": (True, "for no batch normalisation, use algo=sac"),
    "handle_timeout_termination": (True, "a time limit never ends the return"),
}
_NEAREST = {
    "features_extractor_class": "give your module as algo.network",
    "features_extractor_kwargs": "the built-in CNN has 512 features. For another, see algo.network",
    "share_features_extractor": "on-policy networks share their CNN, and the others do not",
    "callback": "write it as an rlrun.Callback, and add it under callbacks",
    "vec_env_wrapper": "write it as a Gymnasium wrapper, and add it to env.wrappers",
    "action_noise": "TD3 has algo.noise_type and algo.noise_std",
    "noise_type": "only TD3 and DDPG add noise. SAC has algo.noise_correlation",
    "noise_std": "only TD3 and DDPG add noise",
}


class Translation:
    """`values` is an experiment's content. `left_out` has a line for each setting that it lacks."""

    def __init__(self, algo: str, section: Mapping[str, Any]) -> None:
        self.left_out: list[str] = []
        self._name, self._defaults = algo, DEFAULTS[algo]
        self._given = {str(key): value for key, value in section.items()}
        for key in ("policy_kwargs", "replay_buffer_kwargs"):
            self._given |= self._mapping(key)
        self._algo: dict[str, Any] = {"name": algo}
        self._env: dict[str, Any] = {}
        self.values: dict[str, Any] = {"algo": self._algo, "env": self._env, "preset": "none"}
        self._unread = self._defaults | self._given

        self._translate_run()
        self._translate_network()
        self._translate_exploration()
        self._translate_schedules()
        self._translate_replay()
        self._translate_env()
        for key, value in self._unread.items():
            self._translate_plain(key, value)
        if self._algo.get("replay") == "hindsight" and self._env.pop("frame_padding", None):
            self._leave_out("frame_stack's padding", "zeros", "hindsight repeats the first frame")

    def _leave_out(self, key: str, value: Any, instead: str) -> None:
        origin = "" if key in self._given or key not in self._defaults else ", SB3's default"
        self.left_out.append(" ".join(f"{key} ({value!s:.80}{origin}): {instead}.".split()))

    def _mapping(self, key: str) -> dict[str, Any]:
        """Takes out a setting that is a dict, or the Python for one."""
        given = self._given.pop(key, None) or {}
        try:
            value = read_expression(given) if isinstance(given, str) else given
            if not isinstance(value, dict):
                raise ValueError("it is not a dict")
        except ValueError as error:
            self._leave_out(key, given, f"{error}, so none of it is read. Set those keys by hand")
            return {}
        return {str(name): item for name, item in value.items()}

    def _translate_run(self) -> None:
        if "n_timesteps" not in self._unread:
            raise ConfigError("The section has no n_timesteps. Add it.")
        for theirs, ours in (("n_timesteps", "total_steps"), ("n_envs", "n_envs")):
            self.values[ours] = convert(self._unread.pop(theirs, 1), Count, theirs)
        if self._unread.get("seed") is not None:
            self.values["seed"] = self._unread["seed"]
        self._unread.pop("seed", None)

    def _translate_network(self) -> None:
        policy = str(self._unread.pop("policy", "MlpPolicy"))
        if policy.removesuffix("Policy") not in _POLICIES:
            self._leave_out("policy", policy, "the built-in networks are used. See algo.network")
        self._has_cnn = policy.startswith("Cnn")
        if policy.startswith("Mlp"):
            self._env["image"] = False

        widths = self._unread.pop("net_arch")
        if self._given.get("net_arch") is None:
            usual = self._defaults["net_arch"]
            widths = NET_ARCH_AFTER_CNN.get(self._name, usual) if self._has_cnn else usual
        if isinstance(widths, list) and any(isinstance(each, dict) for each in widths):
            if len(widths) > 1:
                self._leave_out("net_arch", widths, "the actor and the critic share no layer")
            *shared, parts = widths
            if not (isinstance(parts, dict) and all(type(v) is list for v in parts.values())):
                raise ConfigError("net_arch takes lists, as in dict(pi=[64], vf=[64]).")
            widths = {name: [*shared, *each] for name, each in dict(parts).items()}
        if isinstance(widths, dict):
            self._algo["hidden"] = widths.get("pi", [])
            self._algo["critic_hidden"] = widths.get("vf", widths.get("qf", []))
        else:
            self._algo["hidden"] = widths
            self._algo |= {"critic_hidden": None} if self._name == "crossq" else {}

        activation = str(self._unread.pop("activation_fn")).rpartition(".")[2]
        if activation not in ACTIVATIONS:
            choices = ", ".join(ACTIVATIONS.values())
            self._leave_out("activation_fn", activation, f"ReLU is used. There are {choices}")
        self._algo["activation"] = ACTIVATIONS.get(activation, "relu")
        if self._name == "recurrent_ppo":
            self._algo["recurrent_size"] = self._unread.pop("lstm_hidden_size")
            self._algo["sequence_length"] = None

    def _translate_exploration(self) -> None:
        unread, is_soft = self._unread, "target_entropy" in self._defaults
        for key in _OF_GSDE:
            unread.pop(key, None)
        if unread.pop("use_sde", False):
            unread.pop("log_std_init", None)  # under gSDE it scales something else
            instead = "algo.noise_correlation=0.9" if is_soft else "Gaussian noise, which is used"
            self._leave_out("use_sde", True, f"there is no gSDE. The nearest is {instead}")
        elif is_soft:
            unread.pop("log_std_init", None)  # SB3 reads it only for gSDE
        if "log_std_init" in self._defaults:
            self._algo["log_std_in_env_units"] = True
        if is_soft and str(unread["ent_coef"]).startswith("auto_"):
            first = convert(unread.pop("ent_coef").removeprefix("auto_"), float, "ent_coef")
            self._algo |= {"ent_coef": "auto", "ent_coef_init": first}
        if "exploration_fraction" in self._defaults:
            share = convert(unread.pop("exploration_fraction"), Fraction, "exploration_fraction")
            epsilon = {
                "start": unread.pop("exploration_initial_eps"),
                "final": unread.pop("exploration_final_eps"),
                "decay_steps": max(1, round(share * self.values["total_steps"])),
            }
            self.values["callbacks"] = {"epsilon": epsilon}

    def _translate_schedules(self) -> None:
        for theirs, ours in (("learning_rate", "lr"), ("clip_range", "clip_range")):
            if theirs in self._defaults:
                text = str(self._unread.pop(theirs))
                self._algo[ours] = convert(text.removeprefix("lin_"), float, theirs)
                self._algo[f"{ours}_schedule"] = "linear" if "lin_" in text else "constant"
        if str(value := self._unread.get("clip_range_vf")).startswith("lin_"):
            self._leave_out("clip_range_vf", value, "it stays at its first value")
            self._unread["clip_range_vf"] = str(value).removeprefix("lin_")

    def _translate_replay(self) -> None:
        if "train_freq" not in self._defaults:
            return
        given, steps = self._unread.pop("train_freq"), self._unread.pop("gradient_steps")
        count, unit = given if isinstance(given, list) and len(given) == 2 else (given, "step")
        if unit != "step":
            self._leave_out("train_freq", given, "there is one gradient step for each env step")
            count, steps = 1, -1
        # SB3 counts vector steps, and rlrun the steps of all envs.
        every = convert(count, Count, "train_freq") * self.values["n_envs"]
        self._algo |= {"train_freq": every, "gradient_steps": every if steps == -1 else steps}

        kind = str(self._unread.pop("replay_buffer_class", None)).rpartition(".")[2]
        if kind == "HerReplayBuffer":
            self._algo["replay"] = "hindsight"
            self._algo["n_sampled_goal"] = self._unread.pop("n_sampled_goal", 4)
            strategy = self._unread.pop("goal_selection_strategy", "future")
            self._algo["goal_selection_strategy"] = str(strategy).lower()
        elif kind not in ("None", "ReplayBuffer", "DictReplayBuffer"):
            self._leave_out("replay_buffer_class", kind, "replay is uniform. See algo.replay")

    def _translate_env(self) -> None:
        unread = self._unread
        scaling = {"norm_obs": bool(unread.get("normalize")), "norm_reward": False}
        if isinstance(unread.pop("normalize", None), str | dict):
            scaling = {"norm_obs": True, "norm_reward": True} | self._mapping("normalize")
        else:
            scaling["norm_reward"] = scaling["norm_obs"]
        self.values["normalize"] = {name: scaling.pop(f"norm_{name}") for name in ("obs", "reward")}
        if self._has_cnn and self.values["normalize"]["obs"]:
            self._leave_out("normalize", "norm_obs", "images are only scaled to between 0 and 1")
        for key, value in scaling.items():
            if not (key.startswith("clip_") and value == 10):
                self._leave_out(f"normalize's {key}", value, "VecNormalize's default holds")

        if kwargs := unread.pop("env_kwargs", None) and self._mapping("env_kwargs"):
            self._env["kwargs"] = kwargs
        if keys := unread.pop("monitor_kwargs", None) and self._mapping("monitor_kwargs"):
            self._env["info_keys"] = list(keys.get("info_keywords", []))
        if stack := unread.pop("frame_stack", None):
            self._env |= {"frame_stack": stack, "frame_padding": "zeros"}
            if self.values["normalize"]["obs"] and not self._has_cnn:
                del self._env["frame_padding"]
                self._leave_out("frame_stack's padding", "the mean", "the first frame is repeated")
        wrappers = unread.pop("env_wrapper", None) or []
        for wrapper in wrappers if isinstance(wrappers, list) else [wrappers]:
            self._translate_wrapper(wrapper)

    def _translate_wrapper(self, wrapper: Any) -> None:
        name, kwargs = wrapper, None
        if isinstance(wrapper, dict) and len(wrapper) == 1:
            [(name, kwargs)] = wrapper.items()
        if not (
            isinstance(name, str) and isinstance(kwargs or {}, dict) and "." in name.strip(".")
        ):
            raise ConfigError(
                f"env_wrapper: {wrapper!s:.80} must be a class's import path, with any arguments "
                "indented beneath it."
            )
        package = name.partition(".")[0]
        if name.endswith(".AtariWrapper"):
            self._env.setdefault("frame_stack", 1)
            if kwargs:
                self._leave_out("AtariWrapper", kwargs, "the usual preprocessing is used")
            return
        if name.startswith("gymnasium.wrappers."):  # whose modules have moved between versions
            name = f"gymnasium.wrappers.{name.rpartition('.')[2]}"
        elif not (package.isidentifier() and importlib.util.find_spec(package)):
            self._leave_out("env_wrapper", name, f"it is in the file, and needs {package} to run")
        self._env["raw_scores"] = True  # the Zoo's Monitor lies beneath its wrappers
        self._env.setdefault("wrappers", []).append({"_target_": name, **(kwargs or {})})

    def _translate_plain(self, key: str, value: Any) -> None:
        """The keys that are left have their own names, or no counterpart."""
        if key in self._defaults and key != "use_rms_prop":
            self._algo[key] = value
        elif key in _FIXED:
            if value != _FIXED[key][0]:
                self._leave_out(key, value, _FIXED[key][1])
        elif key not in _WITHOUT_EFFECT and value is not None:
            match = nearest(key, self._defaults.keys() - {key}, cutoff=0.8)
            advice = f"did you mean {match}? It has" if match else f"{self._name} has"
            self._leave_out(key, value, _NEAREST.get(key, f"{advice} no such setting"))
