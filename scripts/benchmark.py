"""Times rlrun's backends against Stable-Baselines3 (SB3).

    scripts/setup bench box2d && .venv/bin/python scripts/benchmark.py [WORKLOAD ...]

Every run is a new process on one core with one thread. The contestants take turns, so that a
noisy machine slows them alike. docs/performance.md has the method and the current figures.
"""

import argparse
import importlib.util
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from workloads import WORKLOADS, Workload


def train_sb3(workload: Workload, folder: Path) -> None:
    import stable_baselines3
    import torch
    from stable_baselines3.common.env_util import make_vec_env
    from stable_baselines3.common.logger import configure

    torch.set_num_threads(1)
    env = make_vec_env(workload.env, workload.n_envs, seed=0)
    kind = getattr(stable_baselines3, workload.algo.upper())
    model = kind("MlpPolicy", env, seed=0, device="cpu", **workload.sb3_arguments())
    model.set_logger(configure(str(folder), ["stdout", "csv", "tensorboard"]))
    began = time.perf_counter()
    model.learn(workload.steps)
    seconds = time.perf_counter() - began
    optimizer = (model.critic if workload.algo in ("sac", "td3") else model.policy).optimizer
    steps = int(next(iter(optimizer.state.values()))["step"])
    (folder / "run.json").write_text(json.dumps({"train_seconds": seconds, "n_updates": steps}))


def measure(name: str, contestant: str, *more: str) -> dict[str, float]:
    with tempfile.TemporaryDirectory() as folder, tempfile.TemporaryFile("w+") as output:
        arguments = [__file__, name, f"--train-sb3={folder}"]
        if contestant != "sb3":
            settings = [*WORKLOADS[name].rlrun_settings(), f"backend={contestant}", *more]
            arguments = ["-m", "rlrun", *settings, f"root={folder}"]
        env = os.environ | {f"{library}_NUM_THREADS": "1" for library in ("OMP", "MKL", "OPENBLAS")}
        began = time.perf_counter()
        process = subprocess.Popen(
            [sys.executable, *arguments], env=env, stdout=output, stderr=output
        )
        _, status, usage = os.wait4(process.pid, 0)
        whole = {"process_seconds": time.perf_counter() - began, "peak_mb": usage.ru_maxrss / 1000}
        if status:
            output.seek(0)
            sys.exit(f"{contestant} failed on {name}:\n{output.read()[-2000:]}")
        return json.loads(next(Path(folder).rglob("run.json")).read_text()) | whole


def race(name: str, contestants: list[str], repeats: int) -> None:
    measure(name, "fast", "total_steps=16")  # fills the kernel cache
    runs: dict[str, list[dict[str, float]]] = {contestant: [] for contestant in contestants}
    for _ in range(repeats):
        for contestant, results in runs.items():
            results.append(measure(name, contestant))
    updates = {who: {run["n_updates"] for run in results} for who, results in runs.items()}
    if len(set.union(*updates.values())) != 1:
        sys.exit(f"{name} is not a fair race: the gradient steps differ: {updates}")

    def median(contestant: str, key: str) -> float:
        return statistics.median(run[key] for run in runs[contestant])

    print(f"{name}: {updates[contestants[0]].pop():,} gradient steps each, median of {repeats}")
    for who in contestants:
        cells = []
        for label, key in (("loop", "train_seconds"), ("process", "process_seconds")):
            ratio = median(contestants[0], key) / median(who, key)
            cells.append(f"{label} {median(who, key):6.2f} s {ratio:5.1f}x")
        print(f"  {who:<6} {'   '.join(cells)}   peak {median(who, 'peak_mb'):5.0f} MB", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("workloads", nargs="*", help=f"default: {', '.join(WORKLOADS)}")
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--only", default="sb3,fast,torch", help="ratios are to the first")
    parser.add_argument("--train-sb3", type=Path, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if unknown := set(options.workloads) - set(WORKLOADS):
        parser.error(f"unknown workload {unknown.pop()}; choose from {', '.join(WORKLOADS)}")
    if importlib.util.find_spec("stable_baselines3") is None:
        sys.exit("The benchmark needs Stable-Baselines3. Run: scripts/setup bench")
    if options.train_sb3:
        return train_sb3(WORKLOADS[options.workloads[0]], options.train_sb3)
    if hasattr(os, "sched_setaffinity"):
        os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})
    for name in options.workloads or WORKLOADS:
        race(name, options.only.split(","), options.repeats)


if __name__ == "__main__":
    main()
