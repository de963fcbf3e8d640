"""A resumed run equals an uninterrupted one, bit for bit."""

import importlib.util
import shutil
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest

import rlrun
from rlrun.runs.checkpoint import read_checkpoint
from tests.data_envs import random_steps
from tests.goal_envs import goal_env
from tests.memory_envs import env
from tests.processes import KILLED
from tests.set_envs import PICKING
from tests.support import (
    QUICK,
    applied,
    as_vector,
    assert_same_run,
    episodes,
    in_ci,
    manifest,
    quick,
    records,
    run_process,
    tiny,
    untidy,
)
from tests.tripwire import TRIPWIRE, arm

COMMON = (
    f"preset=none name=x total_steps=150 log_every=20 logger=[csv,json,tensorboard] {TRIPWIRE} "
    "callbacks.checkpoint.every=50 callbacks.eval={every:45,episodes:2,max_steps:12}"
)
DEEP = "n_envs=3 normalize={obs:true,reward:true} algo.lr_schedule=linear"
DECAY = "callbacks.epsilon.decay_steps=120 algo.n_steps=3"
HINDSIGHT = "algo.replay=hindsight algo.buffer_size=40 algo.goal_selection_strategy=episode"
OWN_DQN = "algo._target_=tests.goal_envs:OwnDQN"
CRASHING = goal_env("Line", box=True, crashes=True)
MATRIX = {case: f"{quick(case)} {DEEP} {DECAY if 'dqn' in case else ''}" for case in QUICK} | {
    "dqn-fast-python-env": f"{quick('dqn-fast', 'Masked')} {DEEP} {DECAY}",
    "maskable_ppo": f"{quick('ppo-torch')} algo=maskable_ppo env=Taxi-v4 n_envs=2 env.workers=2",
    "hindsight": f"{quick('dqn-fast')} {goal_env('Bits', n=3)} {HINDSIGHT} n_envs=2",
    "hindsight-info": f"{quick('td3-torch')} {CRASHING} {HINDSIGHT} {DEEP}",
    "hindsight-own-class": f"{quick('dqn-fast')} {goal_env('Bits')} {HINDSIGHT} {OWN_DQN}",
    "prioritized-own-class": f"{quick('dqn-fast')} algo.replay=prioritized {OWN_DQN}",
    "prioritized": f"{quick('sac-torch')} algo.replay=prioritized normalize.obs=true",
    "budget": f"{quick('ppo-fast')} env=tests.budget_envs:Throttle env.constraints.cost=1 {DEEP}",
    "budget-sac": f"{quick('sac-torch')} env=tests.budget_envs:Offers env.constraints.cost=1",
    "sets": f"{quick('ppo-fast')} {PICKING} env.kwargs.form=graph {DEEP}",
    "sets-dqn": f"{quick('dqn-torch')} {PICKING} env.kwargs.form=dicts {DEEP}",
    "linucb": "algo=linucb env=bandit-items algo.batch_size=7 n_envs=2",
    "lints": "algo=lints env=bandit-wheel backend=torch",
}
RUN = Path("runs/x_2")
COUNTS_STEPS = "env.wrappers=[tests.untidy_envs.CountsSteps]"


def assert_exact():
    assert_same_run("runs/x_1", RUN)
    np.testing.assert_equal(records(RUN), records("runs/x_1"))
    assert sorted(path.name for path in Path("runs").iterdir()) == ["x_1", "x_2"]
    assert manifest(RUN)["exact"] is True


def interrupt_at(cli, settings, *steps):
    arguments = f"{COMMON} {settings}".split()
    assert cli(*arguments)[0] == 0
    for step in steps:
        arm(step, "SIGTERM")
        code, out, _ = cli(*arguments)
        assert code == 143 and f"rlrun resume {RUN}" in out
        arguments = ["resume", RUN]
    code, _, err = cli("resume", RUN)
    assert code == 0, err
    return err


@pytest.mark.sampled
@pytest.mark.parametrize("case", ["ppo-fast", "ppo-torch", "sac-fast", "sac-torch"])
def test_layer_norm_and_a_critic_of_its_own_width(cli, case):
    network = "algo.layer_norm=true algo.critic_hidden=[20,7] algo.activation=gelu"
    interrupt_at(cli, f"{quick(case)} {network}", 88)
    assert_exact()
    other = "torch" if "fast" in case else "fast"
    assert cli("resume", RUN, "total_steps=200", f"backend={other}")[0] == 0


@pytest.mark.sampled
@pytest.mark.parametrize("case", MATRIX)
def test_five_signals_in_mid_episode_rollout_and_decay(cli, case):
    interrupt_at(cli, MATRIX[case], 7, 37, 45, 88, 131)
    assert_exact()
    assert len(manifest(RUN)["resumes"]) == 5


@pytest.mark.sampled
@pytest.mark.parametrize(
    "settings",
    [
        "algo=bc algo.held_out_every=30",
        f"{quick('dqn-fast')} {DEEP} {DECAY} algo.buffer_size=700",
        in_ci("algo=iql normalize.reward=true"),
        in_ci("algo=iql backend=torch"),
        in_ci("algo=bc backend=torch"),
        in_ci(f"{quick('qr_dqn-torch')} algo.buffer_size=700"),
    ],
)
def test_a_run_on_recorded_data(cli, settings):
    steps = random_steps(gym.make("CartPole-v1", max_episode_steps=15), 601)
    np.savez("data.npz", **{name: steps[name] for name in steps if name != "next_observations"})
    interrupt_at(cli, f"{settings} algo.hidden=[16] data=data.npz", 7, 45, 131)
    assert_exact()


@pytest.mark.parametrize("case", ["ppo-fast", in_ci("sac-fast"), in_ci("crossq-fast")])
def test_a_run_whose_critic_is_warming_up(cli, case):
    interrupt_at(cli, f"{quick(case)} algo.critic_warmup=100", 37, 88)
    assert_exact()


@pytest.mark.ci
@pytest.mark.parametrize("case", MATRIX)
def test_sigkill_with_half_written_logs_and_a_resume_in_a_new_process(cli, case):
    arguments = f"{COMMON} {MATRIX[case]}".split()
    assert cli(*arguments)[0] == 0
    arm(145, "SIGKILL")
    assert run_process(*arguments).returncode == KILLED
    for log in [*RUN.glob("*.csv"), *RUN.glob("*.jsonl"), *RUN.glob("events.*")]:
        with log.open("ab") as file:
            file.write(b"1")
    (RUN / "checkpoints/.last.safetensors.tmp").write_bytes(b"half")
    done = run_process("resume", RUN)
    assert done.returncode == 0 and "Resuming at step 10" in done.stderr, done.stderr
    assert_exact()
    assert len(list(RUN.glob("checkpoints/*"))) == 2


@pytest.mark.sampled
@pytest.mark.parametrize("step", [45, 150])
def test_a_signal_abandons_an_evaluation_and_the_resume_does_it(cli, step):
    arguments = f"{COMMON} {MATRIX['dqn-fast']} log_every=15".split()
    cli(*arguments)
    arm(step, "SIGINT", hook="eval")
    assert cli(*arguments)[0] == 130 and manifest(RUN)["status"] == "interrupted"
    assert step not in records(RUN).get("evaluations", {}).get("timesteps", [])
    assert cli("resume", RUN)[0] == 0
    assert_exact()


@pytest.mark.sampled
@pytest.mark.parametrize("step", [48, 120])
def test_an_exception_before_or_after_the_first_checkpoint_and_a_moved_directory(cli, step):
    arguments = f"{COMMON} {MATRIX['ppo-fast']}".split()
    cli(*arguments)
    arm(step, "raise")
    code, _, err = cli(*arguments, "root=elsewhere")
    assert code == 1 and "tripwire.py" in err and f"rlrun resume {Path('elsewhere/x_1')}" in err
    assert manifest("elsewhere/x_1")["status"] == "failed"
    shutil.move("elsewhere/x_1", RUN)
    code, _, err = cli("resume", RUN)
    assert code == 0 and f"Resuming at step {step}" in err
    assert manifest(RUN)["status"] == "finished"


def needing(module, settings):
    skip = pytest.mark.skipif(not importlib.util.find_spec(module), reason=f"needs {module}")
    return pytest.param(settings, marks=skip, id=settings.rpartition("env=")[2])


@pytest.mark.ci
@pytest.mark.parametrize(
    "settings",
    [
        f"{quick('dqn-torch', 'Spot')} env.frame_stack=3 algo.buffer_size=30",
        f"{quick('ppo-fast', 'Spot')} n_envs=2",
        f"{quick('a2c-torch', 'SavedCurriculum')} env.max_episode_steps=9",
        "algo=lints env=table env.kwargs={path:data.csv,action:a,reward:r,propensity:p}",
        needing("Box2D", f"{quick('a2c-torch')} env.max_episode_steps=40 env=LunarLander-v3"),
        needing("Box2D", f"{quick('a2c-fast')} {COUNTS_STEPS} env=LunarLander-v3"),
        needing("Box2D", f"{quick('td3-torch')} env=BipedalWalker-v3"),
        needing("mujoco", f"{quick('sac-torch')} env=Hopper-v5"),
        needing(
            "minigrid",
            f"{quick('a2c-torch')} env.max_episode_steps=20 env=MiniGrid-Dynamic-Obstacles-5x5-v0",
        ),
        needing(
            "ale_py",
            f"{quick('dqn-torch')} algo.train_freq=50 env.max_episode_steps=35 env=ALE/Breakout-v5",
        ),
    ],
)
def test_each_family_of_envs_is_restored(cli, settings):
    rows = (f"{n},{n % 2},{n % 3},0.{4 + n % 2}\n" for n in range(40))
    Path("data.csv").write_text("x,a,r,p\n" + "".join(rows))
    err = interrupt_at(cli, settings, 33, 113)
    assert "not exact" not in err
    assert_exact()


@pytest.mark.sampled
@pytest.mark.parametrize(
    "settings",
    [
        *(untidy("Global", source=source, seeds=True) for source in ("numpy", "python")),
        f"{untidy('Global', source='torch')} n_envs=2",
        f"{untidy('OwnGenerators')} n_envs=3",
        *(
            untidy("Remembers", where=where)
            for where in ("dict", "object", "containers", "closure")
        ),
        *(
            f"{untidy('Remembers', where=where)} callbacks.eval=null"
            for where in ("class", "module")
        ),
        *(f"{tiny('Curriculum')} env.kwargs.visible={visible}" for visible in (True, False)),
        f"{untidy('Wanders')} n_envs=2",
        *(
            untidy("Hides", where=w)
            for w in ("time_queue", "module", "date", "thread", "shared_rng")
        ),
        f"{untidy('Hides', where='function')} callbacks.eval=null",
        f"env=Acrobot-v1 env.max_episode_steps=20 {COUNTS_STEPS}",
        in_ci(f"{untidy('Remembers', where='dict')} n_envs=2 env.workers=2"),
    ],
)
def test_state_is_restored_wherever_it_lies(cli, settings):
    interrupt_at(cli, f"{quick('a2c-fast')} {settings}", 33, 60, 113)
    assert_exact()


def test_a_time_limit_counts_on_under_an_action_repeat(cli):
    env = "env=tests.untidy_envs:SavesItself-v0 env.wrappers=[tests.untidy_envs.Repeat]"
    interrupt_at(cli, f"{quick('a2c-fast')} {env}", 47, 70)
    assert_exact()
    assert [length for _, length in episodes(RUN)] == [50] * 3


@pytest.mark.sampled
@pytest.mark.parametrize(
    ("settings", "difference"),
    [
        (untidy("Remembers", where="objects"), "did not get back Remembers.orders"),
        (untidy("Remembers", where="iterator"), "Remembers.ticks"),
        (untidy("Remembers", where="generator"), "could not be checked, in Remembers.generator"),
        (untidy("Unrepeatable", source="entropy"), "begins a new episode"),
        (untidy("Unrepeatable", source="file"), "begins a new episode"),
        (f"{untidy('Remembers', where='generator')} {COUNTS_STEPS}", "in Remembers.generator"),
        (untidy("Hides", where="spawn"), "Hides.parent"),
        (untidy("Caches"), "the results in its cache"),
        (untidy("Forks"), "could not be checked, in Forks.helper"),
    ],
)
@pytest.mark.parametrize("step", [75, 80])  # in an episode, and just after a reset
def test_an_env_that_cannot_be_restored_still_resumes_and_says_so(cli, settings, difference, step):
    err = interrupt_at(cli, f"{quick('a2c-fast')} {settings} callbacks.eval=null", step)
    run = manifest(RUN)
    assert run["status"] == "finished" and run["exact"] is False
    assert difference in err and difference in run["resumes"][0]["differences"][0]


def test_a_restarted_env_leaves_no_transition_across_the_gap(cli):
    interrupt_at(cli, f"{quick('dqn-fast')} {untidy('Remembers', where='objects')}", 75)
    columns = read_checkpoint(RUN / "checkpoints/last.safetensors", "buffer")["buffer"]["columns"]
    follows = (columns["next_vector"][:-1] == columns["vector"][1:]).ravel()
    assert not follows[74] and (follows != columns["ended"][:-1]).all()


class Harder(rlrun.Callback):
    """Its calls add up, so each must be repeated exactly once."""

    every = 34

    def setup(self, run):
        run.call_envs("harder", where="all")

    def on_step(self, run):
        run.call_envs("harder", where="all")


def moving(attribute, start, final):
    return f"callbacks.curriculum={{attribute:{attribute},start:{start},final:{final},every:7}}"


LEVELS = f"{QUICK['ppo-fast']} n_envs=2 env.info_keys={{level:last}}"
IN_STAGES = "callbacks.curriculum={attribute:level,stages:[0,1,3],threshold:0}"
WHERE_ALL = "callbacks.curriculum.where=all"
GRAVITY = "model.opt.gravity.2"
WINDY = "env.kwargs.enable_wind=true env=LunarLander-v3"
HARDER = f"callbacks.harder._target_={__name__}:Harder"
CHANGED_ENVS = {
    "stages": f"{LEVELS} {applied('Levels')} {IN_STAGES}",
    "stages-in-evaluation": f"{LEVELS} {applied('Levels')} {IN_STAGES} {WHERE_ALL}",
    "calls": f"{LEVELS} {applied('Levels')} {HARDER}",
    "calls-in-workers": f"{LEVELS} {applied('Levels')} {HARDER} env.workers=2",
    "vector": f"{LEVELS} {as_vector('Levels')} {moving('level', 0, 3)}",
    "info": f"{QUICK['dqn-torch']} {applied('Metered')} env.info_keys={{cost:mean,rare:sum}}",
    "vector-info": f"{LEVELS} {as_vector('Metered', 'SameStep')} env.info_keys={{cost:mean}}",
    "pendulum": f"{quick('sac-fast')} {moving('g', 2.0, 10.0)}",
}


@pytest.mark.ci
@pytest.mark.parametrize(
    "settings",
    [
        *(
            pytest.param(settings, id=name, marks=[pytest.mark.ci] * ("workers" in name))
            for name, settings in CHANGED_ENVS.items()
        ),
        needing("mujoco", f"{quick('a2c-fast')} {moving(GRAVITY, -5.0, -9.0)} env=HalfCheetah-v5"),
        needing("Box2D", f"{quick('a2c-fast')} {moving('wind_power', 0.0, 20.0)} {WINDY}"),
    ],
)
def test_curricula_calls_and_info_keys_in_mid_episode(cli, settings):
    interrupt_at(cli, settings, 14, 37, 68, 131)
    assert_exact()


REMEMBERS = "algo.recurrent_size=6 algo.hidden=[8] n_envs=3 normalize={obs:true,reward:true}"


@pytest.mark.ci
@pytest.mark.parametrize(
    "settings",
    [
        f"{QUICK['ppo-fast']} algo.recurrent=lstm {env('CompiledCue')} algo.sequence_length=5",
        f"{QUICK['ppo-torch']} algo.recurrent=gru {env('Panel', mask='dict')}",
        f"{QUICK['a2c-fast']} algo.recurrent=gru {env('Cue', 'NextStep', sees='dict')}",
        f"{QUICK['pg-fast']} algo.recurrent=lstm {env('Cue', masked=True)}",
        f"{QUICK['dqn-fast']} {env('Catalogue', size=2000)}",
        f"{QUICK['sac-fast']} {env('Panel', parts='boxes')}",
    ],
)
def test_memory_and_structured_actions_in_mid_episode(cli, settings):
    common = REMEMBERS if "recurrent" in settings else "algo.hidden=[8] normalize.obs=true"
    interrupt_at(cli, f"{settings} {common}", 7, 48, 88, 131)
    assert_exact()
