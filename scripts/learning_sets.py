"""Measures the section on sets of docs/learning.md: learning_sets.py [PART ...]

The parts are orders, knapsack, salesman, job_shop and speed. job_shop needs `pip install JSSEnv`.
"""

import statistics
import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor

import numpy as np
import set_envs

import rlrun
from rlrun.analysis.statistics import estimate_iqm
from rlrun.runs.directory import RunDirectory

TEST_SEED = 10**6
SHOPS = {"20x20": (21, 30), "30x20": (41, 50)}  # jobs and machines of Taillard's instances


def trained(root, env, picks, algo="ppo", **settings):
    config = rlrun.Config(algo).environment(env, picks=picks, workers=0)
    trainer = config.set(root=root, logger="csv", **settings).build()
    trainer.learn()
    return trainer.run_dir


def fact(run, key):
    return RunDirectory(run).read_manifest()[key]


def orders(root, seed):
    figures = {}
    for algo in ("ppo", "dqn"):
        keys = {"seed": seed, "env.info_keys": {"regret": "mean"}}
        run = trained(root, set_envs.Orders, "orders", algo, **keys)
        for name, kwargs in (("2 to 8", {}), ("6 to 24", {"fewest": 6, "most": 24})):
            score = rlrun.evaluate(run, episodes=200, seed=TEST_SEED, kwargs=kwargs)
            figures[f"{algo}: regret at {name}"] = score.info["regret"].mean()
        figures[f"{algo}: seconds"] = fact(run, "wall_seconds")
    return figures


def beside_a_rule(run, rule):
    score = rlrun.evaluate(run, episodes=1000, seed=TEST_SEED, against={"rule": rule})
    figures = {"score": score.mean_reward, "rule": score.against["rule"]["mean_reward"]}
    return figures | {"seconds": fact(run, "wall_seconds")}


def knapsack(root, seed):
    run = trained(root, set_envs.Knapsack, "items", seed=seed)
    return beside_a_rule(run, set_envs.best_value_for_weight)


def salesman(root, seed):
    keys = {"seed": seed, "total_steps": 500_000, "callbacks.eval.episodes": 100}
    run = trained(root, set_envs.Salesman, "cities", **keys)
    return beside_a_rule(run, set_envs.nearest_neighbour)


def job_shop(root, seed):
    keys = {"seed": seed, "total_steps": 400_000, "env.info_keys": {"makespan": "last"}}
    keys["env.eval_kwargs"] = {"first": 11, "last": 20}
    keys["callbacks.eval"] = {"metric": "info/makespan", "lower_is_better": True, "every": 50_000}
    run = trained(root, set_envs.JobShop, "real_obs", **keys)
    figures = {"seconds": fact(run, "wall_seconds")}
    for name, (first, last) in SHOPS.items():
        rivals = {"rule": set_envs.most_work_remaining, "random": "random"}
        score = rlrun.evaluate(
            run, against=rivals, episodes=10, kwargs={"first": first, "last": last}
        )
        own = score.info["makespan"]
        figures[f"{name}: makespan"] = own.mean()
        for rival, result in score.baselines.items():
            figures[f"{name}: {rival}"] = result.info["makespan"].mean()
            figures[f"{name}: wins over {rival}"] = (own < result.info["makespan"]).sum()
    return figures


def speed():
    """The seconds of training, as the median of three turns."""
    setups = [
        (b, slots, most) for slots, most in ((8, 8), (64, 8), (64, 64)) for b in ("fast", "torch")
    ]
    seconds = {setup: [] for setup in setups}
    for backend, slots, most in setups * 3:
        keys = {"backend": backend, "total_steps": 8192, "callbacks": "none", "threads": 1}
        keys["env.kwargs"] = {"fewest": most, "most": most, "slots": slots}
        with tempfile.TemporaryDirectory() as root:
            run = trained(root, set_envs.Orders, "orders", **keys)
            seconds[backend, slots, most].append(fact(run, "train_seconds"))
    for (backend, slots, most), times in seconds.items():
        print(f"{backend}, {most} items in {slots} slots: {statistics.median(times):.2f} s")


def main():
    parts = {each.__name__: each for each in (orders, knapsack, salesman, job_shop, speed)}
    for part in [parts[name] for name in sys.argv[1:] or parts]:
        if part is speed:
            speed()
            continue
        seeds = range(3 if part is job_shop else 10)
        with tempfile.TemporaryDirectory() as root, ProcessPoolExecutor() as pool:
            results = list(pool.map(part, [root] * len(seeds), seeds))
        for name in results[0]:
            values = np.array([each[name] for each in results], float)
            iqm, low, high = estimate_iqm(values).value, values.min(), values.max()
            print(f"{part.__name__}, {name}: {iqm:.5g} ({low:.5g} to {high:.5g})", flush=True)


if __name__ == "__main__":
    main()
