"""What SB3 and sb3-contrib 2.9 do where a setting is left out, under their own names."""

from typing import Any

_ON_POLICY: dict[str, Any] = {
    "gamma": 0.99,
    "ent_coef": 0.0,
    "vf_coef": 0.5,
    "max_grad_norm": 0.5,
    "net_arch": [64, 64],
    "activation_fn": "Tanh",
    "ortho_init": True,
    "log_std_init": 0.0,
}
_PPO = _ON_POLICY | {
    "learning_rate": 3e-4,
    "n_steps": 2048,
    "batch_size": 64,
    "n_epochs": 10,
    "gae_lambda": 0.95,
    "clip_range": 0.2,
    "clip_range_vf": None,
    "normalize_advantage": True,
    "target_kl": None,
}
_REPLAY: dict[str, Any] = {
    "gamma": 0.99,
    "buffer_size": 1_000_000,
    "learning_starts": 100,
    "batch_size": 256,
    "train_freq": 1,
    "gradient_steps": 1,
    "n_steps": 1,
    "activation_fn": "ReLU",
}
_DQN = _REPLAY | {
    "learning_rate": 1e-4,
    "batch_size": 32,
    "train_freq": 4,
    "tau": 1.0,
    "target_update_interval": 10_000,
    "max_grad_norm": 10.0,
    "exploration_fraction": 0.1,
    "exploration_initial_eps": 1.0,
    "exploration_final_eps": 0.05,
    "net_arch": [64, 64],
}
_SOFT = _REPLAY | {"ent_coef": "auto", "target_entropy": "auto"}
_SAC = _SOFT | {"learning_rate": 3e-4, "tau": 0.005, "net_arch": [256, 256]}
_TD3 = _REPLAY | {
    "learning_rate": 1e-3,
    "tau": 0.005,
    "policy_delay": 2,
    "target_policy_noise": 0.2,
    "target_noise_clip": 0.5,
    "n_critics": 2,
    "net_arch": [400, 300],
    "noise_type": "normal",
    "noise_std": 0.0,
}

# By rlrun's name for the algorithm.
DEFAULTS: dict[str, dict[str, Any]] = {
    "a2c": _ON_POLICY
    | {"learning_rate": 7e-4, "n_steps": 5, "gae_lambda": 1.0, "normalize_advantage": False}
    | {"use_rms_prop": True},
    "ppo": _PPO,
    "maskable_ppo": _PPO,
    "recurrent_ppo": _PPO | {"n_steps": 128, "batch_size": 128, "lstm_hidden_size": 256},
    "dqn": _DQN,
    "qr_dqn": _DQN
    | {"learning_rate": 5e-5, "max_grad_norm": None, "n_quantiles": 200}
    | {"exploration_fraction": 0.005, "exploration_final_eps": 0.01},
    "sac": _SAC,
    "tqc": _SAC | {"n_critics": 2, "n_quantiles": 25, "top_quantiles_to_drop_per_net": 2},
    "crossq": _SOFT
    | {"learning_rate": 1e-3, "policy_delay": 3, "net_arch": {"pi": [256, 256], "qf": [1024, 1024]}}
    | {"batch_norm_momentum": 0.01, "renorm_warmup_steps": 100_000},
    "td3": _TD3,
    "ddpg": _TD3 | {"policy_delay": 1, "target_policy_noise": 0.0, "n_critics": 1},
}

# What follows the Nature CNN, where that differs from `net_arch`.
NET_ARCH_AFTER_CNN: dict[str, list[int]] = {
    **{name: [] for name in ("a2c", "ppo", "maskable_ppo", "recurrent_ppo", "dqn", "qr_dqn")},
    **{name: [256, 256] for name in ("td3", "ddpg")},
}
