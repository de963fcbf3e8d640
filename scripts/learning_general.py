"""Compares `preset=general` with Stable-Baselines3's defaults, for docs/learning.md.

    scripts/setup box2d mujoco minatar
    .venv/bin/python scripts/learning_general.py [ALGO ...]

Both run in rlrun, for the same steps, with the same evaluations. Each run's best checkpoint then
plays 30 new episodes. Run it again to go on after an interruption.
"""

import argparse
import json
import logging
from pathlib import Path
from statistics import fmean, median
from typing import NamedTuple

import rlrun
from rlrun.sb3.zoo import translate


class Suite(NamedTuple):
    steps: int
    seeds: int
    tuned_on: str
    held_out: str


SUITES = {
    "ppo": Suite(
        200_000,
        5,
        "CartPole-v1 Acrobot-v1 Pendulum-v1 LunarLander-v3 Hopper-v5",
        "MinAtar/Breakout-v1 Reacher-v5",
    ),
    "dqn": Suite(
        100_000,
        5,
        "CartPole-v1 Acrobot-v1 MountainCar-v0 LunarLander-v3",
        "FrozenLake-v1 MinAtar/Breakout-v1",
    ),
    "sac": Suite(
        20_000,
        3,
        "Pendulum-v1 LunarLanderContinuous-v3 Hopper-v5 HalfCheetah-v5",
        "InvertedDoublePendulum-v5 Reacher-v5",
    ),
}


def measure(algo: str, env: str, settings: str, seed: int, root: Path) -> dict[str, float]:
    folder = root / algo / env / settings / str(seed)
    if (kept := folder / "figures.json").exists():
        return json.loads(kept.read_text())
    steps = SUITES[algo].steps
    keys = {"preset": "general"}
    if settings == "sb3":  # a section that says nothing gets all of SB3's defaults
        keys = translate({"n_timesteps": steps}, algo).values
    config = rlrun.Config(algo).set(**keys).environment(env)
    config = config.set(seed=seed, total_steps=steps, root=folder, logger="csv")
    with config.set(callbacks={"eval": {"every": steps // 5, "episodes": 5}}).build() as trainer:
        trainer.learn()
    figures = {
        "score": rlrun.evaluate(trainer.run_dir, episodes=30).mean_reward,
        "seconds": json.loads((trainer.run_dir / "run.json").read_text())["train_seconds"],
    }
    kept.write_text(json.dumps(figures))
    return figures


def cells(results: list[dict[str, float]]) -> list[str]:
    scores = [each["score"] for each in results]
    digits = 0 if max(map(abs, scores)) > 30 else 2
    mean, worst, best = (f"{summary(scores):,.{digits}f}" for summary in (fmean, min, max))
    return [f"{mean} ({worst} to {best})", f"{median(each['seconds'] for each in results):.0f}"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("algos", nargs="*", help=f"default: {', '.join(SUITES)}")
    parser.add_argument("--root", type=Path, default=Path("runs/learning/general"))
    options = parser.parse_args()
    logging.getLogger("rlrun").setLevel(logging.ERROR)

    print("| Algorithm | Env | `preset=general` | Seconds | SB3's defaults | Seconds |")
    print("|---" * 6 + "|")
    for algo in options.algos or SUITES:
        suite = SUITES[algo]
        for env in f"{suite.tuned_on} {suite.held_out}".split():
            row = [f"`{algo}`", f"{env}, held out" if env in suite.held_out else env]
            for settings in ("general", "sb3"):
                seeds = range(suite.seeds)
                row += cells([measure(algo, env, settings, seed, options.root) for seed in seeds])
            print(f"| {' | '.join(row)} |", flush=True)


if __name__ == "__main__":
    main()
