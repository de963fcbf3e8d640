"""A step's `info` and the acting policy write named columns, however the envs are stepped."""

from contextlib import closing
from dataclasses import dataclass

import gymnasium as gym
import numpy as np
import pytest

import rlrun
from rlrun.algos.ppo import PPO
from rlrun.algos.sac import SAC
from rlrun.nn import ops
from tests.support import assert_same_run, build, logged, manifest, quick, train

SPACES = gym.spaces.Box(0, 9, (1,)), gym.spaces.Discrete(2)


class Toll(rlrun.CompiledEnv):
    """Episodes have 4 steps. Step t costs 10 t plus the action, and only step 2 has a `bump`."""

    info_keys = ("bump", "cost", "is_success")

    def __init__(self):
        self.observation_space, self.action_space = SPACES
        self.state_size = 2

    @staticmethod
    def advance(state, action, params, rng):
        state[0] += 1
        state[1] = action[0]
        return 1.0 * action[0], state[0] == 4

    @staticmethod
    def observe(state, params, obs):
        obs[0] = state[0]

    @staticmethod
    def inform(state, params, info):
        info[0] = 7 if state[0] == 2 else np.nan
        info[1] = 10 * state[0] + state[1]
        info[2] = state[1]


def tolls(num_envs, mode):
    return gym.vector.SyncVectorEnv([Toll] * num_envs, autoreset_mode=mode)


class Keeps(rlrun.DQN):
    def extra_columns(self, spaces):
        return {
            "cost": rlrun.Column(source="info.cost"),
            "both": rlrun.Column((2,), "float64", -1, ("info.bump", "info.cost")),
            "q": rlrun.Column((2,), default=99, source="policy.q"),
        }

    def policy_outputs(self, obs, mask, action):
        return {"q": self.model.q(obs), "unused": ops.exp(action)}


TOLL = f"env={__name__}:Toll"
PLACES = {
    "compiled": TOLL,
    "python": f"{TOLL} env.native=false",
    "torch": f"{TOLL} backend=torch",
    "workers": f"{TOLL} env.workers=2",
    **{
        mode: f"env={__name__}:tolls env.vector=true env.kwargs.mode={mode}"
        for mode in ("NextStep", "SameStep", "Disabled")
    },
}
KEEPS = f"{quick('dqn-fast')} algo._target_={__name__}:Keeps n_envs=2 algo.buffer_size=200"


@pytest.mark.sampled
@pytest.mark.parametrize("place", PLACES)
def test_the_columns_hold_what_the_env_and_the_policy_gave(place):
    frozen = "algo.lr=1e-30 callbacks.epsilon={schedule:constant,start:0.5}"
    run = train(KEEPS, PLACES[place], frozen, "total_steps=120")
    assert manifest(run.run_dir)["native_env"] == (place == "compiled")
    buffer, algo = run.parts.buffer, run.parts.algorithm
    rows = np.flatnonzero(buffer.columns.valid[: len(buffer)])
    time, action = buffer.columns.vector[rows, 0] + 1, buffer.columns.action[rows, 0]
    cost = 10 * time + action
    np.testing.assert_array_equal(buffer.extra["cost"][rows], cost)
    np.testing.assert_array_equal(buffer.extra["both"][rows].T, [np.where(time == 2, 7, -1), cost])

    q = algo.learner.call(lambda algo, obs: algo.model.q(obs), (buffer.observations(rows),), {})
    kept = buffer.extra["q"][rows]
    was_random = (kept == 99).all(axis=1)
    assert 20 < was_random.sum() < len(rows) - 20
    np.testing.assert_allclose(kept[~was_random], q[~was_random], atol=1e-6)
    np.testing.assert_array_equal(action[~was_random], q[~was_random].argmax(axis=1))
    assert algo.sample_batch().extra.keys() == {"cost", "both", "q"}


@pytest.mark.sampled
@pytest.mark.parametrize("place", PLACES)
def test_they_resume_exactly_in_mid_episode(cli, place):
    settings = KEEPS, PLACES[place], "total_steps=120 env.info_keys={cost:max,bump:mean}"
    whole = train(*settings)
    with closing(build(*settings)) as part:
        part.learn(until=50)
    assert cli("resume", part.run_dir)[0] == 0 and manifest(part.run_dir)["exact"]
    assert_same_run(whole.run_dir, part.run_dir)


def test_a_compiled_envs_info_is_reduced_as_its_python_forms_is():
    settings = quick("ppo-fast"), TOLL, "env.info_keys={cost:sum,bump:last} total_steps=200"
    compiled, python = train(*settings), train(*settings, "env.native=false")
    assert compiled.manifest["native_env"] and not python.manifest["native_env"]
    for part in ("rollout", "eval"):
        for tag in ("info/cost", "info/bump", "success_rate"):
            found = logged(compiled.run_dir, f"{part}/{tag}")
            assert found and found == logged(python.run_dir, f"{part}/{tag}")
    costs, rewards = (logged(compiled.run_dir, f"eval/{t}") for t in ("info/cost", "mean_reward"))
    assert costs == pytest.approx({step: 100 + reward for step, reward in rewards.items()})


class Recomputes(PPO):
    def extra_columns(self, spaces):
        return {}


@pytest.mark.sampled
@pytest.mark.parametrize("backend", ["fast", "torch"])
@pytest.mark.parametrize("env", ["CartPole-v1", "Pendulum-v1"])
def test_ppo_keeps_from_acting_what_it_would_compute_again(backend, env, monkeypatch):
    many = "n_envs=32 algo.n_steps=4 algo.batch_size=64 total_steps=512"
    settings = quick(f"ppo-{backend}"), f"env={env} normalize.obs=true", many
    again = train(*settings, f"algo._target_={__name__}:Recomputes").parts.policy.get_weights()
    passes, unroll = [], PPO._unroll
    monkeypatch.setattr(PPO, "_unroll", lambda *given: passes.append(1) or unroll(*given))
    kept = train(*settings).parts.policy.get_weights()
    assert len(passes) == 1  # for the first rollout, which came before any statistics
    for name, weights in again.items():
        np.testing.assert_allclose(kept[name], weights, atol=1e-5, err_msg=name)


def test_ppo_goes_on_in_mid_rollout_with_a_backend_that_keeps_other_columns(cli):
    settings = quick("ppo-fast"), "n_envs=2 algo.n_steps=16 total_steps=96 env.native=false"
    whole = train(*settings)
    with closing(build(*settings)) as part:
        part.learn(until=40)
    for backend, until, kept in (("torch", 48, 0), ("fast", 96, 2)):
        with rlrun.resume(part.run_dir, backend=backend) as trainer:
            trainer.learn(until - trainer.step)
            assert len(trainer._run.parts.buffer.extra) == kept
    for name, weights in whole.parts.policy.get_weights().items():
        np.testing.assert_allclose(trainer.policy.get_weights()[name], weights, atol=1e-4)


class AsksTwice(PPO):
    def update(self, before, step):
        metrics = super().update(before, step)
        return metrics | {"train/value_after": float(self.rollout(1.0).value.mean())}


class AsksTwiceAndRecomputes(AsksTwice, Recomputes):
    pass


@pytest.mark.parametrize("sets_weights", [False, True])
def test_what_ppo_kept_does_not_outlast_the_weights_that_acted(sets_weights):
    found = []
    for kind in ("AsksTwice", "AsksTwiceAndRecomputes"):
        settings = f"algo._target_={__name__}:{kind} algo.n_steps=32 total_steps=32"
        with closing(build(quick("ppo-fast"), settings)) as run:
            run.learn(until=30, keep_open=True)
            if sets_weights:
                weights = run.parts.policy.get_weights()
                run.parts.policy.set_weights({n: 2 * each + 0.1 for n, each in weights.items()})
            run.learn()
        found.append([logged(run.run_dir, f"train/{tag}") for tag in ("approx_kl", "value_after")])
    assert all(found[0]) and found[0] == [pytest.approx(each, 1e-4) for each in found[1]]


class KeepsAction(PPO):
    def extra_columns(self, spaces):
        return super().extra_columns(spaces) | {"a": rlrun.Column(source="policy.a")}

    def policy_outputs(self, obs, mask, action):
        return {"a": action}


def test_a_subclass_of_ppo_need_not_give_its_bases_outputs():
    settings = f"algo._target_={__name__}:KeepsAction total_steps=64"
    buffer = train(quick("ppo-fast"), settings).parts.buffer
    np.testing.assert_array_equal(buffer.extra["a"], buffer.columns.action[:, 0])


def test_ppo_resumes_exactly_when_the_saved_rollout_has_no_reset_and_an_earlier_had(cli):
    vector = f"{PLACES['NextStep']} n_envs=1 algo.n_steps=3 algo.batch_size=2 total_steps=40"
    whole = train(quick("ppo-fast"), vector)
    with closing(build(quick("ppo-fast"), vector)) as part:
        part.learn(until=7)
        assert part.parts.buffer.has_invalid_rows and part.parts.buffer.columns.valid.all()
    assert cli("resume", part.run_dir)[0] == 0 and manifest(part.run_dir)["exact"]
    assert_same_run(whole.run_dir, part.run_dir)


class KeepsDensity(SAC):
    def extra_columns(self, spaces):
        return {"density": rlrun.Column(default=np.nan, source="policy.log_prob")}


def test_a_squashed_gaussians_log_prob_is_that_of_the_action_taken():
    frozen = f"algo._target_={__name__}:KeepsDensity algo.lr=1e-30 total_steps=60"
    parts = train(quick("sac-fast"), frozen).parts
    rows = np.flatnonzero(~np.isnan(parts.buffer.extra["density"]))
    obs, action = parts.buffer.observations(rows), parts.buffer.actions(rows)[:, 0]
    out = parts.policy.learner.call(lambda algo, obs: algo.model.actor(obs), (obs,), {})
    mean, log_std = out.T
    normal = -0.5 * ((np.arctanh(action) - mean) / np.exp(log_std)) ** 2 - log_std - 0.9189385
    assert len(rows) > 10
    found = parts.buffer.extra["density"][rows]
    np.testing.assert_allclose(found, normal - np.log(1 - action**2), atol=5e-3)


@dataclass(kw_only=True)
class Asks(Keeps):
    source: str
    width: int = 1
    dtype: str = "float32"

    def extra_columns(self, spaces):
        return {"x": rlrun.Column((self.width,), self.dtype, source=self.source)}


ASKS = f"{quick('dqn-fast')} {TOLL} algo._target_={__name__}:Asks".split()


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ("algo.source=cost", "a source is like info.cost"),
        ("algo.source=info.cost algo.width=3", "each key gives one number"),
        ("algo.source=info.cost algo.dtype=int64", "must be float32"),
        ("algo.source=policy.qq", "Did you mean q?"),
        ("algo.source=policy.q", "takes 1 numbers for each"),
        ("algo.source=policy.log_prob", "a Greedy has none"),
        ("algo.source=info.cost env=tests.game_envs:Relay", "parallel env"),
    ],
)
def test_a_source_that_cannot_work_is_refused_before_training(cli, tmp_path, settings, message):
    if "Relay" in settings:
        pytest.importorskip("pettingzoo")
    code, _, err = cli(*ASKS, *settings.split())
    assert code == 2 and message in err and not list(tmp_path.glob("runs/*"))


@pytest.mark.parametrize("native", [True, False])
def test_a_key_that_never_comes_gets_a_warning(cli, native):
    code, _, err = cli(*ASKS, "algo.source=info.costs", f"env.native={native}", "total_steps=100")
    assert code == 0 and "A column's source: the env has not given costs" in err
    assert "Did you mean cost?" in err


def test_info_keys_need_an_inform():
    class Silent(Toll):
        inform = None

    with pytest.raises(rlrun.ConfigError, match="needs both a list of names in info_keys"):
        Silent().reset()
