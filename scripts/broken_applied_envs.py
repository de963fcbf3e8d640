"""Applied envs that are each broken by one ordinary mistake, in the form of `broken_envs.py`."""

import math

import gymnasium as gym
import numpy as np
from gymnasium.spaces import Box, Discrete


def clamp(value, low, high):
    return min(max(value, low), high)


def readings(count):
    return Box(-np.inf, np.inf, (count,), np.float32)


class Episodic(gym.Env):
    """Counts steps and cuts the episode at `horizon`. A subclass starts, advances and observes."""

    horizon = 100

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.t = 0
        self.finished = False
        self.start()
        return np.array(self.observe(), np.float32), {}

    def step(self, action):
        reward = float(self.advance(action))
        self.t += 1
        obs = np.array(self.observe(), np.float32)
        return obs, reward, self.finished, self.t >= self.horizon, {}


class HotelRates(Episodic):
    """It trains on the summer's guests alone, who pay far more than those it is validated on."""

    horizon = 30

    def __init__(self, season="summer"):
        self.budget = {"summer": 170.0, "winter": 95.0}[season]
        self.observation_space = readings(2)
        self.action_space = Discrete(9)

    def start(self):
        self.enquiries = int(self.np_random.poisson(20))

    def weekend(self):
        return self.t % 7 >= 5

    def advance(self, action):
        rate = 60 + 20 * int(action)
        budget = self.budget * (1.25 if self.weekend() else 1.0)
        booked = self.np_random.binomial(self.enquiries, 1 / (1 + math.exp((rate - budget) / 15)))
        self.enquiries = int(self.np_random.poisson(20))
        return min(booked, 18) * (rate - 30)

    def observe(self):
        return [self.enquiries, self.weekend()]


class Gantry(Episodic):
    """The env is sound, but the run keeps the few steps of a first trial."""

    horizon = 60

    def __init__(self):
        self.observation_space = readings(9)
        self.action_space = Box(-1, 1, (3,), np.float32)

    def start(self):
        self.position = self.np_random.uniform(-1, 1, 3)
        self.target = self.np_random.uniform(-1, 1, 3)
        self.velocity = np.zeros(3)

    def advance(self, action):
        self.velocity = 0.9 * self.velocity + 0.15 * np.clip(action, -1, 1)
        self.position = self.position + 0.1 * self.velocity
        return -np.linalg.norm(self.position - self.target)

    def observe(self):
        return [*self.position, *self.velocity, *self.target]


class GasHeader(Episodic):
    """Pressures are observed in pascals, in a run that does not normalise them."""

    horizon = 80

    def __init__(self):
        self.observation_space = readings(2)
        self.action_space = Discrete(5)

    def start(self):
        self.bar, self.setpoint = self.np_random.uniform(50, 60, 2).tolist()

    def advance(self, action):
        change = 0.4 * (int(action) - 2) + self.np_random.normal(0, 0.1)
        self.bar = clamp(self.bar + change, 40, 70)
        return -abs(self.bar - self.setpoint) / 10

    def observe(self):
        return [self.bar * 1e5, self.setpoint * 1e5]


class Junction(Episodic):
    """The observation is a copy of the queues that reset makes and no step refreshes."""

    def __init__(self):
        self.observation_space = Box(0, 30, (4,), np.float32)
        self.action_space = Discrete(4)

    def start(self):
        self.queues = np.zeros(4)
        self.state = self.queues.copy()

    def advance(self, action):
        green = int(action)
        self.queues[green] = max(self.queues[green] - 4, 0)
        self.queues = np.minimum(self.queues + self.np_random.poisson(0.6, 4), 30)
        return -self.queues.sum() / 20

    def observe(self):
        return self.state


class Bakery(Episodic):
    """A day's profit of some tens is given in millions, as the accounts give it."""

    horizon = 56
    demand = (8, 8, 10, 12, 20, 28, 4)

    def __init__(self):
        self.observation_space = readings(8)
        self.action_space = Discrete(8)

    def start(self):
        self.left_over = 0

    def advance(self, action):
        baked = 4 * int(action)
        sold = min(self.left_over + baked, self.np_random.poisson(self.demand[self.t % 7]))
        self.left_over = min(baked, self.left_over + baked - sold)
        return (3.0 * sold - 1.6 * baked) / 1e6

    def observe(self):
        return [self.left_over, *(day == self.t % 7 for day in range(7))]


class HomeBattery(Episodic):
    """A gamma of 0.9 looks about two hours ahead, and the night's charge sells half a day later."""

    horizon = 192  # two days of quarter hours

    def __init__(self):
        self.observation_space = readings(4)
        self.action_space = Discrete(3)

    def start(self):
        self.kwh = 0.0

    def price(self):
        hour = self.t % 96 / 4
        return 0.1 if hour < 6 else 0.5 if 17 <= hour < 22 else 0.3

    def advance(self, action):
        change = clamp(0.5 * (int(action) - 1), -self.kwh, 10 - self.kwh)
        self.kwh += change
        if change > 0:
            return -change * self.price()
        return -change * (0.5 if self.price() == 0.5 else 0.05)  # exports pay only at the peak

    def observe(self):
        angle = 2 * math.pi * self.t / 96
        return [self.kwh, self.price(), math.sin(angle), math.cos(angle)]


class PressUpkeep(Episodic):
    """A task that never terminates is run with a gamma of 1 and no lag in the target network."""

    def __init__(self):
        self.observation_space = Box(0, 1, (2,), np.float32)
        self.action_space = Discrete(3)  # service, run gently, run hard

    def start(self):
        self.wear, self.orders = self.np_random.uniform(0, 1, 2).tolist()

    def advance(self, action):
        speed = int(action)
        if speed == 0:
            self.wear, reward = 0.0, -0.5
        else:
            reward = min(speed, 0.5 + 2 * self.orders) * (1 - self.wear)
            self.wear = min(self.wear + speed**2 * self.np_random.uniform(0.01, 0.04), 1.0)
        self.orders = self.np_random.uniform(0, 1)
        return reward

    def observe(self):
        return [self.wear, self.orders]


class DripLine(Episodic):
    """The valve's opening is cast to int before it becomes a percentage, so it stays shut."""

    horizon = 60

    def __init__(self):
        self.observation_space = readings(2)
        self.action_space = Box(0, 0.9, (1,), np.float32)

    def start(self):
        self.moisture = self.np_random.uniform(0.4, 0.8)
        self.sun = self.np_random.uniform(0.2, 1.0)

    def advance(self, action):
        percent = int(action[0]) * 100
        self.moisture = clamp(self.moisture * (1 - 0.05 * self.sun) + 0.0008 * percent, 0, 1)
        self.sun = clamp(self.sun + self.np_random.normal(0, 0.1), 0, 1)
        return 1 - 3 * abs(self.moisture - 0.6)

    def observe(self):
        return [self.moisture, self.sun]


class GridBalancer(Episodic):
    """The penalty is the square of an imbalance in watts, where megawatts were meant."""

    def __init__(self):
        self.observation_space = readings(3)
        self.action_space = Box(-1, 1, (1,), np.float32)

    def start(self):
        self.output, self.load = self.np_random.uniform(2, 4, 2).tolist()
        self.ramp = 0.0

    def advance(self, action):
        self.ramp = 0.8 * self.ramp + 0.05 * float(action[0])
        self.output = clamp(self.output + self.ramp, 0, 6)
        self.load += 0.02 * (3 - self.load) + self.np_random.normal(0, 0.04)
        return -(((self.output - self.load) * 1e6) ** 2)

    def observe(self):
        return [self.output, self.ramp, self.load]


class Greenhouse(Episodic):
    """The action is taken as kilowatts without scaling, so a 12 kW heater gives 1 kW at most."""

    horizon = 96

    def __init__(self):
        self.observation_space = readings(2)
        self.action_space = Box(-1, 1, (1,), np.float32)

    def start(self):
        self.inside = self.np_random.uniform(14, 20)
        self.outside = self.np_random.uniform(2, 10)

    def advance(self, action):
        kilowatts = float(action[0])  # below zero, the unit cools
        self.inside += 0.25 * (kilowatts - 0.4 * (self.inside - self.outside))
        self.outside += self.np_random.normal(0, 0.1)
        return -abs(self.inside - 20) / 10 - 0.005 * abs(kilowatts)

    def observe(self):
        return [self.inside, self.outside]


class ChlorineDosing(Episodic):
    """The reward is clipped to [-1, 1], and the fixed cost of an hour is already above 1."""

    horizon = 72

    def __init__(self):
        self.observation_space = readings(2)
        self.action_space = Box(-1, 1, (1,), np.float32)

    def start(self):
        self.residual = self.np_random.uniform(0.2, 2.0)
        self.flow = self.np_random.uniform(0.5, 1.5)

    def advance(self, action):
        dose = 0.3 * (float(action[0]) + 1)
        self.residual = 0.85 * self.residual + dose / self.flow
        self.flow = clamp(self.flow + self.np_random.normal(0, 0.05), 0.5, 1.5)
        cost = 1.5 + 0.5 * dose + 2 * abs(self.residual - 1)
        return clamp(-cost, -1, 1)

    def observe(self):
        return [self.residual, self.flow]


ENV = "env=" + __file__ + ":"

APPLIED = {
    "trained on summer and validated on winter, ppo": (
        f"algo=ppo total_steps=80000 {ENV}HotelRates env.kwargs.season=summer"
        " env.eval_kwargs.season=winter",
        ["training_above_validation"],
    ),
    "step budget of a first trial, ppo": (
        f"algo=ppo total_steps=16000 {ENV}Gantry",
        ["still_rising"],
    ),
    "pressures in pascals, ppo": (
        f"algo=ppo preset=none total_steps=60000 {ENV}GasHeader",
        ["observation_huge"],
    ),
    "queues observed from a stale copy, dqn": (
        f"algo=dqn total_steps=30000 {ENV}Junction",
        ["observation_constant"],
    ),
    "profit in millions, dqn": (
        f"algo=dqn total_steps=30000 {ENV}Bakery",
        ["reward_tiny"],
    ),
    "gamma of 0.9 on quarter hours, dqn": (
        f"algo=dqn total_steps=50000 {ENV}HomeBattery algo.gamma=0.9",
        ["discount_too_short"],
    ),
    "no discount on an endless task, dqn": (
        f"algo=dqn preset=none total_steps=50000 {ENV}PressUpkeep algo.gamma=1.0"
        " algo.target_update_interval=1",
        ["values_diverge"],
    ),
    "valve opening cast to int, sac": (
        f"algo=sac total_steps=10000 {ENV}DripLine",
        ["actions_change_nothing"],
    ),
    "penalty in watts squared, sac": (
        f"algo=sac total_steps=12000 {ENV}GridBalancer",
        ["reward_huge"],
    ),
    "action not scaled to the heater, sac": (
        f"algo=sac total_steps=15000 {ENV}Greenhouse",
        ["actions_saturated"],
    ),
    "cost clipped away, sac": (
        f"algo=sac total_steps=10000 {ENV}ChlorineDosing",
        ["reward_constant"],
    ),
}
