"""A section of the Zoo's YAML becomes an experiment that means the same."""

import inspect
import re
import runpy
from pathlib import Path

import numpy as np
import pytest

from rlrun.sb3.defaults import DEFAULTS
from rlrun.sb3.expressions import read_expression
from tests.support import REPOSITORY, configure, needs, train

ZOO = """\
default:
  n_timesteps: 1000
  policy: MlpPolicy
CartPole-v0: &pole
  n_timesteps: !!float 5e4
  n_envs: 4
  policy: 'MlpPolicy'
  learning_rate: lin_1e-3
  train_freq: 8
  gradient_steps: -1
  exploration_fraction: 0.2
  normalize: "{'norm_obs': True, 'norm_reward': False}"
  policy_kwargs: "dict(net_arch=[32, 16],
                       activation_fn=nn.GELU)"
  env_wrapper:
    - gymnasium.wrappers.time_limit.TimeLimit:
        max_episode_steps: 50
Pendulum-v1:
  <<: *pole
  use_sde: True
  sde_sample_freq: 4
  train_freq: [1, episode]
  ent_coef: auto_0.1
  gama: 0.9
  policy_kwargs: "dict(net_arch=dict(pi=[8], qf=[9]), log_std_init=-3, n_critics=1)"
"""


@pytest.fixture(autouse=True)
def zoo_file():
    Path("dqn.yml").write_text(ZOO)


def test_each_setting_keeps_its_meaning_and_silence_means_sb3s_default(cli):
    code, out, err = cli("import", "dqn.yml", "env=CartPole-v1")
    assert code == 0 and "with every setting" in out and "its section CartPole-v0 is used" in err
    config = configure("experiment=dqn_CartPole-v1.yaml")
    expected = {"lr": 1e-3, "lr_schedule": "linear", "train_freq": 32, "gradient_steps": 32}
    expected |= {"hidden": [32, 16], "activation": "gelu"}
    expected |= {"batch_size": 32, "buffer_size": 10**6, "target_update_interval": 10_000}
    assert {key: config.algo[key] for key in expected} == expected
    assert (config.total_steps, config.n_envs, config.normalize.obs) == (50_000, 4, True)
    assert config.callbacks["epsilon"]["decay_steps"] == 10_000 and not config.normalize.reward
    assert config.env.wrappers[0]["max_episode_steps"] == 50


def test_all_that_is_not_carried_over_is_listed_at_once(cli):
    code, _, err = cli("import", "dqn.yml", "algo=sac", "env=Pendulum-v1", "--out", "mine.yaml")
    for text in (err, Path("mine.yaml").read_text()):
        for part in ("noise_correlation", "[1, 'episode']", "n_critics", "did you mean gamma"):
            assert part in text
    algo = configure("experiment=mine.yaml").algo
    assert code == 0 and (algo["ent_coef"], algo["ent_coef_init"]) == ("auto", 0.1)
    assert (algo["hidden"], algo["critic_hidden"]) == ([8], [9])


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("dqn.yml", "Say which env"),
        ("dqn.yml env=Pendulm-v1", "Did you mean env=Pendulum-v1"),
        ("dqn.yml env=CartPole-v1 algo=trpo", "Cannot import settings for trpo"),
        ("dqn.yml env=CartPole-v1 seed=1", "Drop seed"),
        ("dqn.yml env=CartPole-v1 --out dqn.yml", "exists already"),
        ("ppo.yml env=CartPole-v1", "no file ppo.yml"),
    ],
)
def test_mistakes(cli, arguments, message):
    code, _, err = cli("import", *arguments.split())
    assert code == 2 and message in err and Path("dqn.yml").read_text() == ZOO


@pytest.mark.parametrize(
    "text",
    ["open('sprung', 'w')", "dict(a=open('sprung', 'w').name)", "[64] * 2", "dict(**x)", "("],
)
def test_code_is_never_run(text):
    with pytest.raises(ValueError, match=r"^it "):
        read_expression(text)
    assert not Path("sprung").exists()


@needs("sb3_contrib")
@pytest.mark.parametrize("algo", DEFAULTS)
def test_the_defaults_are_those_in_sb3s_signatures(algo):
    import sb3_contrib
    import stable_baselines3

    kinds = {
        name.lower(): kind
        for package in (sb3_contrib, stable_baselines3)
        for name, kind in vars(package).items()
        if inspect.isclass(kind)
    }
    kind = kinds[algo.replace("_", "")]
    signatures = (
        inspect.signature(each) for each in (next(iter(kind.policy_aliases.values())), kind)
    )
    theirs = {
        name: each.default
        for signature in signatures
        for name, each in signature.parameters.items()
    }
    theirs["activation_fn"] = theirs["activation_fn"].__name__
    keys = DEFAULTS[algo].keys() & theirs.keys() - {"net_arch"} - (
        {"n_critics"} if algo == "ddpg" else set()
    )
    assert len(keys) > 8 and {k: DEFAULTS[algo][k] for k in keys} == {k: theirs[k] for k in keys}


@needs("rl_zoo3")
@pytest.mark.ci
def test_every_section_of_the_real_files_imports_and_names_what_it_leaves_out():
    found = list(runpy.run_path(REPOSITORY / "scripts/zoo_coverage.py")["translations"]())
    assert len(found) > 200
    assert not [line for *_, each in found for line in each.left_out if "no such setting" in line]


@pytest.mark.parametrize(
    ("clean", "typed", "message"),
    [
        ("  n_envs: 4", "\tn_envs: 4", "line 6: .* Indent with spaces"),
        ("n_envs: 4", "n_envs:\xa04", "no-break spaces"),
        ("default:", "```yaml\ndefault:", "line 1: .*`"),
    ],
)
def test_a_typing_mistake_is_named(cli, clean, typed, message):
    Path("dqn.yml").write_text(ZOO.replace(clean, typed), encoding="utf-8")
    code, _, err = cli("import", "dqn.yml", "env=CartPole-v1")
    assert code == 2 and re.search(message, err)


def test_no_break_spaces_in_an_expression_are_spaces():
    assert read_expression("dict(net_arch=[8,\xa04])") == {"net_arch": [8, 4]}


def test_scores_and_noise_are_as_in_sb3(cli):
    clip = "env_wrapper: [gymnasium.wrappers.ClipReward: {min_reward: -1.0}]"
    Path("ppo.yml").write_text(f"Pendulum-v1: {{n_timesteps: 1, log_std_init: -1, {clip}}}")
    assert cli("import", "ppo.yml", "env=Pendulum-v1")[0] == 0
    run = train("experiment=ppo_Pendulum-v1.yaml callbacks.eval.episodes=1")
    assert run.manifest["best_mean_reward"] < -200  # which the clipped rewards cannot reach
    torque = 2 * np.exp(run.parts.policy.get_weights()["log_std"])
    assert torque == pytest.approx(np.exp(-1))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("CartPole-v1: {n_timesteps: 1}\n" * 2, "on lines [1, 2]"),
        ('CartPole-v1: {n_timesteps: 1, policy_kwargs: "dict(net_arch=[dict(pi=64)])"}', "pi=[64]"),
    ],
)
def test_an_ambiguous_section_gets_one_line(cli, text, message):
    Path("ppo.yml").write_text(text)
    code, _, err = cli("import", "ppo.yml", "env=CartPole-v1")
    assert code == 2 and message in err
