"""Fifteen held-out set-ups for the diagnosis, each broken by one ordinary mistake.

These set-ups were written apart from the rules, and were first run after the rules were fixed.
A model wrote them, and their causes are model-labelled from the mistake put into each.
"""

import enum

import gymnasium as gym
import numpy as np
from gymnasium.spaces import Box, Discrete


class Shift(gym.Env):
    """A job of `length` steps, whose subclass gives `begin`, `observe` and `advance`."""

    length = 100

    def __init__(self, n_readings, action_space):
        self.observation_space = Box(-np.inf, np.inf, (n_readings,), np.float32)
        self.action_space = action_space

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.t = 0
        self.begin()
        return np.array(self.observe(), np.float32), {}

    def step(self, action):
        reward = float(self.advance(action))
        self.t += 1
        return np.array(self.observe(), np.float32), reward, False, self.t >= self.length, {}


def clamp(value, low, high):
    return min(max(value, low), high)


class OrderPicker(Shift):
    """Its position is a list and the bin's is a tuple, so they are never equal and no pick pays."""

    length = 60
    moves = ((1, 0), (-1, 0), (0, 1), (0, -1))

    def __init__(self):
        super().__init__(4, Discrete(4))

    def next_order(self):
        self.bin = tuple(self.np_random.integers(5, size=2).tolist())

    def begin(self):
        self.position = [0, 0]
        self.next_order()

    def observe(self):
        return [*self.position, *self.bin]

    def advance(self, action):
        for axis, move in enumerate(self.moves[int(action)]):
            self.position[axis] = clamp(self.position[axis] + move, 0, 4)
        if self.position == self.bin:
            self.next_order()
            return 1.0
        return 0.0


class Junction(Shift):
    """The env is sound, but `ent_coef` has the sign of a loss, so it punishes exploring."""

    def __init__(self):
        super().__init__(8, Discrete(4))

    def begin(self):
        self.rates = self.np_random.uniform(0.2, 0.7, 4)
        self.queues = self.np_random.integers(6, size=4)
        self.green = 0

    def observe(self):
        return [*self.queues, *(arm == self.green for arm in range(4))]

    def advance(self, action):
        arm = int(action)
        self.queues[arm] -= min(self.queues[arm], 4 if arm == self.green else 3)
        self.green = arm
        self.queues = np.minimum(self.queues + (self.np_random.random(4) < self.rates), 25)
        return -self.queues.sum() / 10


class FactorFund(Shift):
    """It trains on one quarter of prices with 40 indicators, so the noise is learned by heart."""

    length = 60

    def __init__(self, first_day=0, days=60):
        super().__init__(40, Discrete(3))
        market = np.random.default_rng(2019)
        indicators = market.normal(size=(5001, 40))
        returns = 0.4 * indicators[:, 0] + market.normal(size=5001)  # only one predicts anything
        self.indicators = indicators[first_day : first_day + days + 1]
        self.returns = returns[first_day : first_day + days]

    def begin(self):
        self.start = int(self.np_random.integers(len(self.returns) - self.length + 1))

    def observe(self):
        return self.indicators[self.start + self.t]

    def advance(self, action):
        holding = int(action) - 1
        return holding * self.returns[self.start + self.t] - 0.02 * abs(holding)


class AirCompressor(Shift):
    """Pressures are in pascals, near a million, and the classic settings do not normalise them."""

    def __init__(self):
        super().__init__(3, Discrete(3))

    def begin(self):
        self.wanted = self.np_random.uniform(6e5, 9e5)
        self.pressure = self.np_random.uniform(5e5, 1e6)
        self.draw = self.np_random.uniform(1e4, 3e4)

    def observe(self):
        return [self.pressure, self.wanted, self.draw]

    def advance(self, action):
        self.pressure = clamp(self.pressure + 2e4 * int(action) - self.draw, 1e5, 1.3e6)
        self.draw = clamp(self.draw + self.np_random.normal(0, 2e3), 1e4, 3e4)
        return -abs(self.pressure - self.wanted) / 1e5


class SpareParts(Shift):
    """The env is sound, but the run keeps a smoke test's length, which allows six updates."""

    length = 52

    def __init__(self):
        super().__init__(20, Box(-1, 1, (10,), np.float32))

    def begin(self):
        self.stock = self.np_random.uniform(0, 4, 10)
        self.forecast = self.np_random.uniform(1, 9, 10)

    def observe(self):
        return np.concatenate([self.stock, self.forecast])

    def advance(self, action):
        self.stock = np.minimum(self.stock + 5 * (np.clip(action, -1, 1) + 1), 25)
        sold = np.minimum(self.stock, self.forecast * self.np_random.uniform(0.9, 1.1, 10))
        self.stock -= sold
        self.forecast = self.np_random.uniform(1, 9, 10)
        return (sold - 0.4 * self.stock).mean()


class AdSlots(Shift):
    """Each slot's profit of a few dollars is given in millions, as in the yearly report."""

    length = 48

    def __init__(self):
        super().__init__(5, Discrete(5))

    def begin(self):
        self.click_rates = self.np_random.uniform(0, 1, 4)

    def observe(self):
        return [*self.click_rates, self.t / self.length]

    def advance(self, action):
        dollars = 0.0  # action 4 buys nothing
        if action < 4:
            dollars = 0.5 * self.np_random.binomial(12, self.click_rates[int(action)]) - 3
        self.click_rates = np.clip(self.click_rates + self.np_random.normal(0, 0.2, 4), 0, 1)
        return dollars / 1e6


class CheeseCellar(Shift):
    """A batch pays after 20 weeks, but `gamma` is 0.1, the interest rate, and not 1 / 1.1."""

    length = 120

    def __init__(self):
        super().__init__(2, Discrete(2))

    def begin(self):
        self.age = int(self.np_random.integers(24))
        self.price = self.np_random.uniform(0.8, 1.2)

    def observe(self):
        return [self.age, self.price]

    def advance(self, action):
        if action == 1:  # sell, and start a fresh batch
            reward = self.price * (40.0 if self.age >= 20 else 0.3)
            self.age = 0
        else:
            reward = -0.1
            self.age += 1
        self.price = clamp(self.price + self.np_random.normal(0, 0.03), 0.8, 1.2)
        return reward


class Elevator(Shift):
    """The observation is a panel that is filled in at reset and never brought up to date."""

    floors = 6

    def __init__(self):
        super().__init__(2 * self.floors, Discrete(3))

    def begin(self):
        self.floor = 0
        self.calls = np.zeros(self.floors, bool)
        self.panel = np.concatenate([np.eye(self.floors)[self.floor], self.calls])

    def observe(self):
        return self.panel

    def advance(self, action):
        if action == 2:
            self.calls[self.floor] = False
        else:
            self.floor = clamp(self.floor + (1 if action == 1 else -1), 0, self.floors - 1)
        self.calls |= self.np_random.random(self.floors) < 0.03
        return -self.calls.sum() / self.floors


class ServerPool(Shift):
    """The job never terminates, yet `gamma` is 1 and the target network is copied at each step."""

    def __init__(self):
        super().__init__(3, Discrete(3))

    def begin(self):
        self.servers = int(self.np_random.integers(1, 13))
        self.usual = self.np_random.uniform(3, 9)
        self.load = self.usual

    def observe(self):
        return [self.servers / 6, self.load / 6, self.usual / 6]

    def advance(self, action):
        self.servers = clamp(self.servers + int(action) - 1, 1, 20)
        self.load += 0.1 * (self.usual - self.load) + self.np_random.normal(0, 0.4)
        return 0.5 * min(self.load, self.servers) - 0.25 * self.servers


class Mode(enum.Enum):
    OFF = 0
    HEAT = 1
    VENT = 2


class Greenhouse(Shift):
    """The action, an integer, is compared with members of a plain Enum, so no branch is taken."""

    length = 96

    def __init__(self):
        super().__init__(3, Discrete(3))

    def begin(self):
        self.inside = self.np_random.uniform(16, 26)
        self.climate = self.np_random.uniform(14, 24)

    def outside(self):
        return self.climate - 7 * np.cos(2 * np.pi * self.t / self.length)

    def observe(self):
        return [self.inside, self.outside(), self.t / self.length]

    def advance(self, action):
        if action == Mode.HEAT:
            self.inside += 1.2
        elif action == Mode.VENT:
            self.inside -= 1.2
        self.inside += 0.08 * (self.outside() - self.inside) + self.np_random.normal(0, 0.15)
        return -abs(self.inside - 21) / 5


class GridBalancer(Shift):
    """The imbalance is squared in kilowatts, so one step can cost tens of millions."""

    length = 96

    def __init__(self):
        super().__init__(3, Box(-1, 1, (1,), np.float32))

    def begin(self):
        self.usual = self.np_random.uniform(4000, 14000)
        self.demand = self.usual
        self.output = self.demand + self.np_random.uniform(-3000, 3000)

    def observe(self):
        return [self.output / 1e4, self.demand / 1e4, self.usual / 1e4]

    def advance(self, action):
        self.output = clamp(self.output + 1200 * float(action[0]), 0, 20000)
        self.demand += 0.05 * (self.usual - self.demand) + self.np_random.normal(0, 250)
        return -((self.output - self.demand) ** 2)


class YardTug(Shift):
    """The action space is [-1, 1], but it is used as newtons without the motor's factor of 400."""

    length = 80

    def __init__(self):
        super().__init__(4, Box(-1, 1, (2,), np.float32))

    def begin(self):
        self.offset = self.np_random.uniform(3, 8, 2) * self.np_random.choice([-1, 1], 2)
        self.velocity = np.zeros(2)

    def observe(self):
        return np.concatenate([self.offset, self.velocity])

    def advance(self, action):
        force = np.clip(action, -1, 1)
        self.velocity += 0.25 * (force - 30 * self.velocity) / 60
        self.offset += 0.25 * self.velocity
        return -np.abs(self.offset).sum() / 4


class WaferStage(Shift):
    """Offsets of a few microns are observed in metres, and normalisation is switched off."""

    length = 50

    def __init__(self):
        super().__init__(2, Box(-1, 1, (2,), np.float32))

    def begin(self):
        self.offset = self.np_random.uniform(-8e-6, 8e-6, 2)

    def observe(self):
        return self.offset

    def advance(self, action):
        drift = self.np_random.normal(0, 2e-7, 2)
        self.offset = np.clip(self.offset + 1.5e-6 * action + drift, -2e-5, 2e-5)
        return -np.hypot(*self.offset) / 5e-6


class ChlorineDosing(Shift):
    """The reward is clipped to [-1, 1], but the fixed running cost alone is 2, so it is all -1."""

    def __init__(self):
        super().__init__(2, Box(0, 1, (1,), np.float32))

    def begin(self):
        self.level = self.np_random.uniform(0.2, 2.0)
        self.flow = self.np_random.uniform(0.05, 0.25)

    def observe(self):
        return [self.level, self.flow]

    def advance(self, action):
        dose = float(action[0])
        self.level += 0.6 * dose - self.flow * self.level
        self.flow = clamp(self.flow + self.np_random.normal(0, 0.01), 0.05, 0.25)
        cost = 2.0 + 0.2 * dose + 2 * abs(self.level - 1)
        return clamp(-cost, -1, 1)


class Orchard(Shift):
    """The valve openings are stored in an array of integers, which cuts each of them to zero."""

    length = 60

    def __init__(self):
        super().__init__(4, Box(0, 0.8, (3,), np.float32))

    def begin(self):
        self.valves = np.array([0, 0, 0])
        self.moisture = self.np_random.uniform(0.35, 0.75, 3)
        self.heat = self.np_random.uniform(0.5, 1.5)

    def observe(self):
        return [*self.moisture, self.heat]

    def advance(self, action):
        self.valves[:] = action
        rain = self.np_random.exponential(0.1) if self.np_random.random() < 0.1 else 0.0
        kept = self.moisture * (1 - 0.06 * self.heat)
        self.moisture = np.minimum(kept + 0.15 * self.valves + rain, 1)
        self.heat = clamp(self.heat + self.np_random.normal(0, 0.1), 0.5, 1.5)
        return 1 - 3 * np.abs(self.moisture - 0.6).mean() - 0.05 * self.valves.sum()


HELD_OUT = {
    "picker whose list never equals a tuple, ppo": (
        "algo=ppo total_steps=60000 env=" + __file__ + ":OrderPicker",
        ["reward_never_seen"],
    ),
    "junction with a negative entropy bonus, ppo": (
        "algo=ppo total_steps=60000 env=" + __file__ + ":Junction algo.ent_coef=-1.0",
        ["policy_collapsed"],
    ),
    "fund trained on one quarter, ppo": (
        "algo=ppo total_steps=80000 env=" + __file__ + ":FactorFund"
        " env.eval_kwargs.first_day=4000 env.eval_kwargs.days=1000",
        ["training_above_validation"],
    ),
    "compressor observed in pascals, ppo": (
        "algo=ppo total_steps=60000 env=" + __file__ + ":AirCompressor preset=none",
        ["observation_huge"],
    ),
    "spare parts with a smoke test's length, ppo": (
        "algo=ppo total_steps=12288 env=" + __file__ + ":SpareParts",
        ["still_rising"],
    ),
    "ad profit in millions of dollars, dqn": (
        "algo=dqn total_steps=30000 env=" + __file__ + ":AdSlots",
        ["reward_tiny"],
    ),
    "cheese with the interest rate as gamma, dqn": (
        "algo=dqn total_steps=30000 env=" + __file__ + ":CheeseCellar algo.gamma=0.1",
        ["discount_too_short"],
    ),
    "elevator with a stale panel, dqn": (
        "algo=dqn total_steps=30000 env=" + __file__ + ":Elevator",
        ["observation_constant"],
    ),
    "server pool without a discount or a target lag, dqn": (
        "algo=dqn total_steps=40000 env=" + __file__ + ":ServerPool"
        " preset=none algo.gamma=1.0 algo.target_update_interval=1",
        ["values_diverge"],
    ),
    "greenhouse that compares an integer with an Enum, dqn": (
        "algo=dqn total_steps=30000 env=" + __file__ + ":Greenhouse",
        ["actions_change_nothing"],
    ),
    "grid imbalance in squared kilowatts, sac": (
        "algo=sac total_steps=10000 env=" + __file__ + ":GridBalancer",
        ["reward_huge"],
    ),
    "tug whose force is never scaled up, sac": (
        "algo=sac total_steps=12000 env=" + __file__ + ":YardTug",
        ["actions_saturated"],
    ),
    "wafer stage observed in metres, sac": (
        "algo=sac total_steps=10000 env=" + __file__ + ":WaferStage normalize.obs=false",
        ["observation_tiny"],
    ),
    "dosing cost clipped flat, sac": (
        "algo=sac total_steps=10000 env=" + __file__ + ":ChlorineDosing",
        ["reward_constant"],
    ),
    "orchard valves stored as integers, sac": (
        "algo=sac total_steps=10000 env=" + __file__ + ":Orchard",
        ["actions_change_nothing"],
    ),
}
