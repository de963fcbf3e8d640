"""Envs as people write them: with global generators, helpers, and state all over the place."""

import dataclasses
import datetime
import functools
import itertools
import multiprocessing
import os
import random
import sys
import threading
import time
import types
from collections import Counter, defaultdict, deque
from pathlib import Path

import gymnasium as gym
import numpy as np
from gymnasium import spaces


class Tenner(gym.Env):
    """Ten steps that each pay `pay()`. The observation tells nothing of that."""

    length = 10

    def __init__(self):
        self.observation_space = spaces.Box(0, np.inf, (1,))
        self.action_space = spaces.Discrete(2)

    def begin(self, seed):
        pass

    def pay(self):
        return 1.0

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.t = 0
        self.begin(seed)
        return np.float32([0]), {}

    def step(self, action):
        self.t += 1
        return np.float32([self.t]), self.pay(), self.t >= self.length, False, {}


class Global(Tenner):
    """Pays draws from a global generator. With `seeds`, it seeds that itself."""

    def __init__(self, source="numpy", seeds=False):
        super().__init__()
        self.source, self.seeds = source, seeds
        if source == "torch":
            import torch  # noqa: F401

    def begin(self, seed):
        if self.seeds and seed is not None:
            np.random.seed(seed)
            random.seed(seed)

    def pay(self):
        if self.source == "torch":
            return sys.modules["torch"].rand(()).item()
        if self.t % 3:  # an odd number of normal deviates leaves a spare one behind
            return 0.0
        return np.random.normal() if self.source == "numpy" else random.gauss(0, 1)


class OwnGenerators(Tenner):
    def __init__(self):
        super().__init__()
        self.legacy, self.others = np.random.RandomState(1), {"python": [random.Random(2)]}

    def pay(self):
        return self.legacy.normal() + self.others["python"][0].random()


@dataclasses.dataclass(slots=True)
class Market:
    price: float = 1.0


SEASON = {"day": 0}


class Remembers(Tenner):
    """Pays by how many episodes it has had. `where` says where it keeps count."""

    resets = 0

    def __init__(self, where):
        super().__init__()
        self.where, self.stats, self.market = where, {"episodes": 0}, Market()
        self.visits, self.recent, self.array = defaultdict(int), deque(maxlen=3), np.zeros(2)
        self.tally, self.orders, self.ticks = Counter(), [], itertools.count()
        count = 0

        def counter(step):
            nonlocal count
            count += step
            return count

        self.counter, self.generator = counter, None
        if where == "generator":
            self.generator = (n for n in range(10**9))

    def begin(self, seed):
        match self.where:
            case "dict":
                self.stats["episodes"] += 1
            case "object":
                self.market.price += 1
            case "containers":
                self.visits[0, 1] += 1
                self.tally["a"] += 1
                self.recent.append(self.tally["a"])
                self.array += 1
            case "closure":
                self.counter(1)
            case "class":
                type(self).resets = 0 if seed is not None else self.resets + 1
            case "module":
                SEASON["day"] = 0 if seed is not None else SEASON["day"] + 1
            case "objects":
                self.orders.append(Market())
            case "iterator":
                self.stats["episodes"] = next(self.ticks)
            case "generator":
                self.stats["episodes"] = next(self.generator)

    def pay(self):
        counts = self.stats["episodes"], self.market.price, self.counter(0), len(self.orders)
        shared = {"class": self.resets, "module": SEASON["day"]}.get(self.where, 0)
        return sum([*counts, shared, self.visits[0, 1], *self.recent, *self.array])


@functools.cache
def drawn_once(name):
    return {"count": 0}


def bonus():
    bonus.calls += 1
    return bonus.calls


SHARED_RNG = np.random.default_rng(0)


class Hides(Tenner):
    """Pays by state that lies in a place where it is easily missed."""

    def __init__(self, where):
        super().__init__()
        self.where, self.time_queue, self.day = where, [], datetime.date(2020, 1, 1)
        self.settings, self.local = types.ModuleType("settings"), threading.local()
        self.settings.STEPS = bonus.calls = 0
        self.local.rng, self.parent = np.random.default_rng(1), np.random.default_rng(2)

    def begin(self, seed):
        if self.where == "shared_rng" and seed is not None:
            SHARED_RNG.bit_generator.state = np.random.PCG64(seed).state

    def pay(self):
        match self.where:
            case "time_queue":
                self.time_queue.append(1)
            case "module":
                self.settings.STEPS += 1
            case "date":
                self.day += datetime.timedelta(1)
            case "function":
                return bonus()
            case "thread":
                return self.local.rng.random()
            case "shared_rng":
                return SHARED_RNG.random()
            case "spawn":
                return self.parent.spawn(1)[0].random()
        return len(self.time_queue) + self.settings.STEPS + self.day.toordinal()


class Caches(Tenner):
    def begin(self, seed):
        drawn_once(self.t)


class CountsSteps(gym.Wrapper):
    """It saves itself, and nothing of the env inside it."""

    steps = 0

    def step(self, action):
        self.steps += 1
        return self.env.step(action)

    def state_dict(self):
        return {"steps": self.steps}

    def load_state_dict(self, state):
        self.steps = state["steps"]


class Unrepeatable(Tenner):
    """Its rewards come from outside: from the system's entropy, or from a file that it keeps."""

    def __init__(self, source):
        super().__init__()
        self.source = source

    def pay(self):
        if self.source == "entropy":
            return np.random.default_rng().random()
        with Path("ledger").open("a") as file:
            file.write("x")
        return float(Path("ledger").stat().st_size)


class Wanders(Tenner):
    """Moves into its own folder, and reads a file there at each step."""

    def __init__(self):
        super().__init__()
        Path("simulator").mkdir(exist_ok=True)
        os.chdir("simulator")
        Path("pay").write_text("2")

    def pay(self):
        return float(Path("pay").read_text())


def _serve(connection):
    total = 0
    while True:
        total += connection.recv()
        connection.send(total)


class Forks(Tenner):
    """Its simulator is a child process, which keeps a running total."""

    def __init__(self):
        super().__init__()
        self.pipe, theirs = multiprocessing.Pipe()
        self.helper = multiprocessing.get_context("fork").Process(target=_serve, args=[theirs])
        self.helper.start()
        theirs.close()
        Path(f"helper.{self.helper.pid}").touch()

    def pay(self):
        self.pipe.send(1)
        return float(self.pipe.recv())

    def close(self):
        self.helper.terminate()
        self.helper.join()


class Stumbles(Tenner):
    """At its 25th step it meets its `fate`, unless the file `mended` exists."""

    def __init__(self, fate):
        super().__init__()
        self.fate, self.steps = fate, 0

    def pay(self):
        self.steps += 1
        if self.steps >= 25 and self.fate and not Path("mended").exists():
            Path("stumbled").touch()
            if self.fate == "exit":
                sys.exit(0)
            if self.fate == "raise":
                raise ZeroDivisionError("the env's own bug")
            if self.fate == "die":
                os._exit(9)
            while self.fate == "stubborn":
                try:  # noqa: SIM105
                    time.sleep(600)
                except BaseException:
                    pass
            time.sleep(600 if self.fate == "hang" else 0.01)
        return 1.0


SIMULATOR = {"time": 0, "connected": False}


class SharesASimulator(Tenner):
    """Thirty steps that each pay 1, counted by a simulator that its module holds."""

    def __init__(self, disconnects=False):
        super().__init__()
        self.disconnects, SIMULATOR["connected"] = disconnects, True

    def begin(self, seed):
        SIMULATOR["time"] = 0

    def step(self, action):
        assert SIMULATOR["connected"], "not connected"
        SIMULATOR["time"] += 1
        return np.float32([0]), 1.0, SIMULATOR["time"] >= 30, False, {}

    def close(self):
        SIMULATOR["connected"] = not self.disconnects


class TakesAPort(Tenner):
    """Only one env can have a port at a time. It pays the port's number."""

    def __init__(self, port=0):
        super().__init__()
        self.port = port
        Path(f"port-{port}").touch(exist_ok=False)

    def pay(self):
        return float(self.port)

    def close(self):
        Path(f"port-{self.port}").unlink()


class Repeat(gym.Wrapper):
    def step(self, action):
        for _ in range(4):
            result = self.env.step(action)
            if result[2] or result[3]:
                break
        return result


class SavesItself(Tenner):
    """It never ends. Its state has types that JSON lacks, and leaves out `forgotten`."""

    length = 10**9

    def __init__(self):
        super().__init__()
        self.at, self.stock, self.forgotten = (0, 0), {1: np.float32(0.1)}, 0

    def pay(self):
        self.forgotten += 1
        self.at += (1,) * (len(self.at) < 4)
        self.stock[1] += np.float32(0.1)
        return self.forgotten + float(self.stock[1])

    def state_dict(self):
        return {"t": self.t, "at": self.at, "stock": self.stock}

    def load_state_dict(self, state):
        self.t, self.at, self.stock = state["t"], state["at"], state["stock"]


if "SavesItself-v0" not in gym.registry:
    gym.register("SavesItself-v0", f"{__name__}:SavesItself", max_episode_steps=200)
