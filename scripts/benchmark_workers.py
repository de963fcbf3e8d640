"""Times env workers: benchmark_workers.py [mujoco] [sleeping] [ray]

`mujoco` sets the gain of `env.workers=auto` beside that of a bare lockstep loop, on three real
envs. `sleeping` times eight workers on envs that wait. `ray` needs a cluster, and times up to 32.
"""

import argparse
import json
import multiprocessing
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import median

import gymnasium as gym
import numpy as np

import rlrun

REAL = {
    "HalfCheetah-v5": 2500,
    "Ant-v5": 500,
    "LunarLander-v3": 3000,
}  # vector steps of the bare loop
COLLECTING = "algo=ppo preset=none algo.n_epochs=1 algo.batch_size=2048 algo.n_steps=256"


class Sleeping(gym.Env):
    observation_space, action_space = gym.spaces.Box(-1, 1, (4,)), gym.spaces.Discrete(2)

    def __init__(self, seconds):
        self.seconds = seconds

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.age = 0
        return self.np_random.random(4, np.float32), {}

    def step(self, action):
        time.sleep(self.seconds)
        self.age += 1
        return self.np_random.random(4, np.float32), 1.0, False, self.age == 100, {}


def train(settings, program=("-m", "rlrun")):
    with tempfile.TemporaryDirectory() as root:
        command = [sys.executable, *program, *settings.split(), f"root={root}", "logger=csv"]
        subprocess.run(command, check=True, capture_output=True)
        return json.loads(next(Path(root).glob("*/run.json")).read_text())


def step_some(name, count, vector_steps, wait=lambda _: None, tell=lambda _: None):
    envs = [gym.make(name, disable_env_checker=True) for _ in range(count)]
    actions = [[env.action_space.sample() for env in envs] for _ in range(64)]
    for seed, env in enumerate(envs):
        env.reset(seed=seed)
    for time_ in range(1, vector_steps + 1):
        if time_ == 2:  # by now, both sides have started
            began = time.perf_counter()
        wait(time_)
        for env, action in zip(envs, actions[time_ % 64], strict=True):
            if any(env.step(action)[2:4]):
                env.reset()
        tell(time_)
    return time.perf_counter() - began


def follow(name, vector_steps, counters):
    def wait(time_):
        while counters[0] < time_:
            pass

    step_some(name, 4, vector_steps, wait, lambda time_: counters.__setitem__(1, time_))


def gain_of_a_bare_loop(name, vector_steps):
    """Two processes step four envs each, and spin on a counter. They choose and store nothing."""

    def wait_for_the_other(time_):
        while counters[1] < time_:
            pass

    counters = multiprocessing.RawArray("q", 2)
    other = multiprocessing.Process(target=follow, args=(name, vector_steps, counters))
    other.start()
    shared = step_some(
        name, 4, vector_steps, lambda t: counters.__setitem__(0, t), wait_for_the_other
    )
    other.join()
    return step_some(name, 8, vector_steps) / shared


def on_real_envs(repeats):
    for name, steps in REAL.items():
        gains, bare = [], []
        for _ in range(repeats):
            settings = f"{COLLECTING} env={name} n_envs=8 total_steps=10000000 callbacks.eval=null"
            settings += " callbacks.stop_on_time.seconds=3"
            alone, auto = (train(f"{settings} env.workers={n}") for n in (0, "auto"))
            gains.append(rate_of(auto) / rate_of(alone))
            bare.append(gain_of_a_bare_loop(name, steps))
        print(
            f"{name}: a step takes {auto['pace']['seconds'] * 1e6:.0f} us. "
            f"auto gains {median(gains):.2f}x, and the bare loop {median(bare):.2f}x",
            flush=True,
        )


def rate_of(run):
    return run["step"] / run["train_seconds"]


class TimesEvaluations(rlrun.Callback):
    def __init__(self, file):
        self.file = file

    def before_eval(self, run):
        self.began = time.perf_counter()

    def after_eval(self, run, result):
        with Path(self.file).open("a") as file:
            print(time.perf_counter() - self.began, file=file)


def on_sleeping_envs():
    """The first evaluation also starts its workers, and tests whether they may share episodes."""
    settings = f"{COLLECTING} env={__file__}:Sleeping env.kwargs.seconds=0.005 n_envs=8"
    settings += " callbacks.eval={episodes:8,test_episodes:0,every:400} total_steps=1200"
    settings += f" callbacks.clock._target_={__file__}:TimesEvaluations"
    times = {}
    for workers in (0, 8):
        with tempfile.NamedTemporaryFile("r") as file:
            run = train(f"{settings} env.workers={workers} callbacks.clock.file={file.name}")
            first, *later = map(float, file)
        times[workers] = np.array([run["train_seconds"], median(later), first])
    gains = times[0] / times[8]
    print(
        "8 workers gain {:.1f}x in training, {:.1f}x in evaluation, {:.1f}x at first".format(*gains)
    )


def on_ray(program):
    for seconds, counts in ((0.05, (2, 8, 32)), (0.005, (2, 8, 32)), (0.001, (2, 8))):
        for count in counts:
            settings = f"{COLLECTING} env={__file__}:Sleeping env.kwargs.seconds={seconds}"
            steps = count * int(min(2 / seconds, 200))
            settings += f" n_envs={count} env.workers={count} total_steps={steps}"
            rate = rate_of(train(f"{settings} env.cluster=ray callbacks=none", program))
            print(
                f"{seconds * 1000:g} ms a step, {count} workers: {rate * seconds:.1f}x", flush=True
            )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=["mujoco", "sleeping"])
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--node-address", help="this machine's, if Ray cannot find it out")
    options = parser.parse_args()
    if "mujoco" in options.parts:
        on_real_envs(options.repeats)
    if "sleeping" in options.parts:
        on_sleeping_envs()
    if "ray" in options.parts:
        start = f"import ray; ray.init('auto', _node_ip_address={options.node_address!r})"
        program = f"{start}; from rlrun.cli.main import main; main()"
        on_ray(("-c", program) if options.node_address else ("-m", "rlrun"))


if __name__ == "__main__":
    main()
