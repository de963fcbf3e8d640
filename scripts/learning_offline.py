"""Reproduces docs/learning.md's figures for recorded data. It needs `scripts/setup box2d plot`.

It trains the teachers and records them first. Run it again to go on after an interruption.
"""

import argparse
import subprocess
from pathlib import Path

import gymnasium as gym
import numpy as np
from learning import COLUMNS, RLRUN, Row, cells, score, train
from results import print_header, print_row

import rlrun

LANDER, PENDULUM = "LunarLander-v3", "Pendulum-v1"


def teach(algo: str, env: str, episodes: int, root: Path) -> Path:
    """Trains a teacher by its preset, and returns the file of its episodes."""
    [teacher] = train(Row(algo, env, "", 0, seeds=1), root / f"teacher_{env}", [], workers=1)
    print(f"The teacher on {env} scores {score(teacher).best:.1f}.")
    rlrun.record_data(teacher, path := root / f"{env}.npz", episodes=episodes)
    return path


def dilute(expert: Path, env_id: str) -> Path:
    """Adds nine random steps for each of the expert's."""
    env, rows = gym.make(env_id), []
    env.action_space.seed(0)
    obs, steps = env.reset(seed=0)[0], dict(np.load(expert))
    for _ in range(9 * len(steps["actions"])):
        following, reward, terminated, truncated, _ = env.step(action := env.action_space.sample())
        rows.append((obs, action, reward, following, terminated, truncated))
        obs = env.reset()[0] if terminated or truncated else following
    names = "observations actions rewards next_observations terminations truncations"
    for name, column in zip(names.split(), zip(*rows, strict=True), strict=True):
        steps[name] = np.concatenate([steps[name], column])
    np.savez(path := expert.with_stem("diluted"), **steps)
    return path


def draw_warm_starts(algo: str, env: str, data: Path, steps: int, root: Path) -> None:
    """Goes on from a clone with the critic's warm-up and without it, and starts from nothing."""
    [clone] = train(Row("bc", env, "", 0, seeds=1), root / f"clone_{env}", [f"data={data}"], 1)
    common = [f"total_steps={steps}", f"callbacks.eval.every={steps // 20}"]
    for name, settings in {
        "clone": [f"init_from={clone}"],
        "clone-without-warm-up": [f"init_from={clone}", "algo.critic_warmup=0"],
        "from-nothing": [],
    }.items():
        folder = root / f"{algo}_starts" / name
        train(Row(algo, env, "", 0, seeds=3), folder, [*common, *settings, f"name={name}"], 1)
    subprocess.run([*RLRUN, "compare", root / f"{algo}_starts", f"--out={root / algo}"], check=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--root", type=Path, default=Path("runs/learning/offline"))
    root = parser.parse_args().root.absolute()
    lander, pendulum = teach("ppo", LANDER, 100, root), teach("sac", PENDULUM, 20, root)
    diluted = dilute(pendulum, PENDULUM)

    print_header(COLUMNS)
    for row, data in (
        (Row("bc", LANDER, "none", 250), lander),
        (Row("iql", PENDULUM, "none", -250), diluted),
        (Row("bc", PENDULUM, "none", -250), diluted),
    ):
        runs = train(row, root / f"{row.algo}_{row.env}", [f"data={data}"], workers=1)
        scores = [score(run, row.metric) for run in runs]
        print_row(cells(row, runs, scores))
    draw_warm_starts("sac", PENDULUM, pendulum, 20_000, root)
    draw_warm_starts("ppo", LANDER, lander, 200_000, root)


if __name__ == "__main__":
    main()
