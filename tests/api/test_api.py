import gc
import random
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
import torch
import yaml

import rlrun
from rlrun.callbacks import Evaluate
from tests.support import BACKENDS, assert_same_run, configure, logged, manifest, records
from tests.tiny_envs import Counter

SMALL = (
    rlrun.Config("a2c")
    .training(total_steps=300, lr=0.01, lr_schedule="linear", lr_final=0.001)
    .set(preset="none", logger="csv", log_every=100, callbacks={"eval": {"every": 150}})
)
TYPED = (
    "algo=a2c total_steps=300 algo.lr=0.01 algo.lr_schedule=linear algo.lr_final=0.001 "
    "preset=none logger=csv log_every=100 callbacks.eval.every=150"
)


def learned(config, **options):
    with config.build(**options) as trainer:
        trainer.learn()
    return trainer.run_dir


def test_the_builder_is_immutable_and_composes_as_the_command_line_does():
    base = rlrun.Config("ppo").environment("Pendulum-v1")
    hidden = [8]
    config = base.training(lr=np.float64(0.01), hidden=hidden).resources(device="cpu").set(seed=1)
    hidden.append(9)
    typed = "algo=ppo env=Pendulum-v1"
    assert base.to_dict() == configure(typed).to_dict()
    values = configure(typed, "algo.lr=0.01 algo.hidden=[8] device=cpu seed=1").to_dict()
    assert config.to_dict() == values and rlrun.Config.from_dict(values) == config != base
    assert rlrun.Config.from_dict({"algo": "ppo", "env": {"id": "Pendulum-v1"}}) == base
    moved = rlrun.Config.from_dict(values).environment("Acrobot-v1").set(logger="none").to_dict()
    assert (moved["name"], moved["logger"], moved["algo"]["lr"]) == ("ppo_Acrobot-v1", {}, 0.01)


@pytest.mark.parametrize("name", ["${seed}", r"a\${b", "1e5", "été, [x]"])
def test_text_stays_text(name):
    values = SMALL.set(name=name).to_dict()
    assert values["name"] == rlrun.Config.from_dict(values).to_dict()["name"] == name


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda: SMALL.training(learning_rate=1).build(), "Did you mean algo.lr"),
        (lambda: SMALL.training(gamma=9.9).to_dict(), "algo.gamma must be"),
        (lambda: rlrun.Config("dqm").build(), "Did you mean algo=dqn"),
        (lambda: SMALL.build(callbacks=[Evaluate(), Evaluate()]), "one Evaluate"),
        (lambda: rlrun.Config.from_dict("a.yaml"), "takes a dict"),
        (lambda: SMALL.build(env=Counter()), "Give a function"),
        (lambda: SMALL.training(hidden=object()), "algo.hidden is a object"),
        (lambda: SMALL.build(callbacks=[rlrun.Callback]), "not an instance"),
        (lambda: SMALL.build(eval_env=Counter()), "Give a function"),
    ],
)
def test_mistakes_leave_nothing_behind(mistake, message):
    with pytest.raises(rlrun.ConfigError, match=message):
        mistake()
    assert not Path("runs").exists()


@pytest.mark.sampled
@pytest.mark.parametrize("backend", BACKENDS)
def test_however_it_is_driven_it_equals_the_command_line(cli, backend):
    assert cli(*TYPED.split(), f"backend={backend}")[0] == 0
    with SMALL.resources(backend=backend).build() as trainer:
        metrics = trainer.train()
        assert metrics["time/total_timesteps"] == trainer.step == 100 and not trainer.done
        assert metrics["train/loss"] == logged(trainer.run_dir, "train/loss")[100]
        trainer.learn(33)
        assert manifest(trainer.run_dir)["checkpoint_step"] == 133
        assert "eval/mean_reward" in trainer.train() and trainer.step == 200
        trainer.learn()
        assert trainer.learn()["time/total_timesteps"] == 300 and trainer.done
        assert trainer.run_dir == Path("runs/a2c_CartPole-v1_2").absolute()
        assert_same_run(trainer.run_dir, "runs/a2c_CartPole-v1_1")
        np.testing.assert_equal(records(trainer.run_dir), records("runs/a2c_CartPole-v1_1"))

        trainer.learn(200)
    assert cli("resume", "runs/a2c_CartPole-v1_1", "total_steps=500")[0] == 0
    assert_same_run(trainer.run_dir, "runs/a2c_CartPole-v1_1")
    assert len({path.read_text() for path in Path("runs").glob("*/config.yaml")}) == 1


def test_a_trainer_that_is_dropped_saves_and_frees_its_run(cli):
    trainer = SMALL.build()
    run = trainer.run_dir
    trainer.train()
    del trainer
    gc.collect()
    assert manifest(run)["status"] == "interrupted" and cli("resume", run)[0] == 0
    assert_same_run(run, learned(SMALL))


def test_going_on_after_the_rate_has_fallen_to_zero_learns():
    with SMALL.training(lr_final=0.0).build() as trainer:
        trainer.learn()
        before = rlrun.load(trainer.run_dir, "last").learner.weights()
        trainer.learn(100)
    after = rlrun.load(trainer.run_dir, "last").learner.weights()
    assert all((before[name] != after[name]).any() for name in before)


def test_the_program_may_change_its_folder(monkeypatch):
    with SMALL.build() as trainer:
        trainer.train()
        monkeypatch.chdir("runs")
        trainer.learn()
    assert manifest("a2c_CartPole-v1_1")["status"] == "finished"


@pytest.mark.ci
def test_a_factory_and_callback_objects(cli):
    class Watch(rlrun.Callback):
        every, steps = 100, ()

        def on_step(self, run):
            self.steps += (run.step,)

    first, second, length = Watch(), Watch(), 4
    callbacks = [first, second, Evaluate(every=100, episodes=3)]
    run = learned(SMALL, env=lambda: Counter(length=length), callbacks=callbacks)
    assert first.steps == second.steps == (100, 200, 300) and run.name == "a2c_factory_1"
    assert np.load(run / "evaluations.npz")["results"].tolist() == [[4] * 3] * 3
    assert yaml.safe_load((run / "config.yaml").read_text())["callbacks"]["eval"]["episodes"] == 3
    assert learned(SMALL, env=lambda: Counter()).name == "a2c_factory_2"

    script = f"import rlrun, sys; sys.argv[1:] = ['eval', r'{run}'];"
    script += "rlrun.load(sys.argv[2]).act([0]);"
    script += "from rlrun.cli.main import main; main()"
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert done.returncode == 2 and "only its own process had" in done.stderr


def test_an_importable_class_or_wrapper_is_named_in_the_config():
    env = SMALL.environment(Counter, wrappers=[gym.wrappers.FlattenObservation]).to_dict()["env"]
    assert env["id"] == "tests.tiny_envs:Counter" and "Flatten" in env["wrappers"][0]["_target_"]


@pytest.mark.ci
def test_it_works_in_threads_and_leaves_global_state_alone():
    def state():
        handlers = [signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM)]
        generators = random.getstate(), np.random.get_state(), torch.get_rng_state().numpy()
        return handlers, generators, torch.get_num_threads()

    before = state()
    config = SMALL.resources(backend="torch", threads=torch.get_num_threads() + 1)
    rlrun.load(learned(config))
    np.testing.assert_equal(state(), before)
    with ThreadPoolExecutor() as pool:
        runs = list(pool.map(learned, [SMALL.resources(backend=each) for each in BACKENDS * 2]))
    assert_same_run(runs[0], runs[2])
    assert_same_run(runs[1], runs[3])


def test_ctrl_c_saves_and_the_trainer_goes_on():
    class Interrupt(rlrun.Callback):
        every = 170

        def on_step(self, run):
            signal.raise_signal(signal.SIGINT)

    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    with SMALL.build(callbacks=[Interrupt()]) as trainer:
        with pytest.raises(KeyboardInterrupt):
            trainer.learn()
        assert manifest(trainer.run_dir)["checkpoint_step"] == 170
        trainer.learn()
    assert signal.signal(signal.SIGINT, before) is signal.default_int_handler
    assert_same_run(trainer.run_dir, learned(SMALL))


def test_a_failed_trainer_refuses_to_go_on():
    trainer = SMALL.training(lr=1e30).build()
    with pytest.raises(rlrun.RunError, match="diverged"):
        trainer.learn()
    with pytest.raises(rlrun.RunError, match="rlrun resume"):
        trainer.train()


@pytest.mark.ci
def test_inside_a_users_own_hydra_app():
    Path("app.py").write_text("""
import hydra, rlrun
from hydra.core.hydra_config import HydraConfig

@hydra.main(version_base="1.2")
def main(cfg):
    rlrun.Config("a2c").set(**cfg.rl, logger="none").build().learn(20)
    print("JOB", HydraConfig.get().job.name, hydra.compose(overrides=["+a=1"]).a)

main()
""")
    command = [sys.executable, "app.py", "-m", "+rl.seed=3,4", "+rl.algo.hidden=[4]"]
    assert subprocess.check_output(command, text=True).count("JOB app 1") == 2
    assert [manifest(f"runs/a2c_CartPole-v1_{n}")["seed"] for n in (1, 2)] == [3, 4]
