"""Times rlrun's backends against Stable-Baselines3 (SB3), and other rivals if they are installed.

    scripts/setup bench box2d mujoco minatar atari
    .venv/bin/python scripts/benchmark.py [WORKLOAD ...]

Every run is a new process on one core with one thread. The contestants take turns, so that a noisy
machine slows them alike. docs/performance.md has the method and the figures.
"""

import argparse
import csv
import importlib.util
import json
import os
import statistics
import subprocess
import sys
import tempfile
import threading
import time
import timeit
from pathlib import Path

from peers import PEERS
from workloads import ON_A_GPU, WORKLOADS

CONTESTANTS = [
    "sb3",
    "rsl_rl",
    "fast",
    "torch",
    "rltools",
    "rejax",
    "fast-gym",
    "fast-vector",
    "fast-per",
]
_SETTINGS = {
    "fast": ["backend=fast"],
    "torch": ["backend=torch"],
    "fast-gym": ["backend=fast", "env.native=false"],  # RLtools steps Gymnasium's env too
    "fast-vector": ["backend=fast", "env.vector=true"],
    "fast-per": ["backend=fast", "algo.replay=prioritized"],
}
# Unless they are asked for by name, these run only on some workloads.
_OF_TENSORS = ("ppo-tensor", "ppo-tensor-wide")
_ONLY_ON = {
    "sb3": [name for name in WORKLOADS if name not in _OF_TENSORS],
    "rsl_rl": _OF_TENSORS,
    "rltools": ("sac-small", "td3-small"),
    "fast-gym": ("sac-small", "td3-small"),
    "rejax": ("ppo-small", "ppo-many"),
    "fast-vector": ("ppo-many",),
    "fast-per": ("dqn-small",),
}
AVX2 = {
    "NUMBA_CPU_NAME": "haswell",
    "NUMBA_CPU_FEATURES": "+avx,+avx2,+fma,+bmi,+bmi2,+sse4.2,+popcnt,+f16c,+lzcnt,+movbe",
    "ATEN_CPU_CAPABILITY": "avx2",
    "ONEDNN_MAX_CPU_ISA": "AVX2",
    "MKL_ENABLE_INSTRUCTIONS": "AVX2",
    "XLA_FLAGS": "--xla_cpu_max_isa=AVX2",
    "OPENBLAS_CORETYPE": "Haswell",
}


_CORES = sorted(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else []


def use_cores(count: int) -> None:
    if _CORES:
        os.sched_setaffinity(0, _CORES[-count:])


def matrix_peak() -> float:
    """The best rate, in FLOP/s, at which NumPy's BLAS multiplies large float32 matrices."""
    import numpy as np

    matrix = np.ones((1536, 1536), np.float32)
    return 2 * len(matrix) ** 3 / min(timeit.repeat(lambda: matrix @ matrix, number=1, repeat=30))


def measure(
    name: str, contestant: str, *more: str, device: str = "cpu", seconds: float = 86_400
) -> dict[str, float]:
    with tempfile.TemporaryDirectory() as folder, tempfile.TemporaryFile("w+") as output:
        if contestant in PEERS:
            arguments = [
                str(Path(__file__).with_name("peers.py")),
                contestant,
                name,
                folder,
                device,
            ]
        else:
            settings = (WORKLOADS | ON_A_GPU)[name].rlrun_settings(device, device == "cpu")
            settings += [*_SETTINGS[contestant], f"device={device}", *more]
            arguments = ["-m", "rlrun", *settings, f"root={folder}"]
        began = time.perf_counter()
        process = subprocess.Popen([sys.executable, *arguments], stdout=output, stderr=output)
        (timer := threading.Timer(seconds, process.kill)).start()
        _, status, usage = os.wait4(process.pid, 0)
        timer.cancel()
        whole = {"process_seconds": time.perf_counter() - began, "peak_mb": usage.ru_maxrss / 1000}
        if status:
            output.seek(0)
            sys.exit(f"{contestant} failed on {name}, or ran out of time:\n{output.read()[-2000:]}")
        if contestant not in PEERS and name.startswith("ppo-tensor"):
            with next(Path(folder).rglob("progress.csv")).open() as file:
                whole["score"] = float([*csv.DictReader(file)][-1]["rollout/ep_rew_mean"])
        return json.loads(next(Path(folder).rglob("run.json")).read_text()) | whole


def race(name: str, contestants: list[str], repeats: int, peak: float) -> None:
    for who in {"rltools", "rejax"} & {*contestants}:
        measure(name, who)  # compiles it
    measure(name, "fast", f"total_steps={WORKLOADS[name].first_update}")  # fills the kernel cache
    runs: dict[str, list[dict[str, float]]] = {contestant: [] for contestant in contestants}
    for _ in range(repeats):
        for contestant, results in runs.items():
            results.append(measure(name, contestant))
    updates = {who: {run["n_updates"] for run in results} for who, results in runs.items()}
    # A vector env's resets fill rows of a rollout and are no steps, so it takes a few more updates.
    if len({count for who in updates.keys() - {"fast-vector"} for count in updates[who]}) > 1:
        sys.exit(f"{name} is not a fair race: the gradient steps differ: {updates}")

    def median(contestant: str, key: str) -> float:
        return statistics.median(run[key] for run in runs[contestant])

    count = updates[contestants[0]].pop()
    print(f"{name}: {count:,} gradient steps each, median of {repeats}")
    for who in contestants:
        cells = []
        for label, key in (("command", "process_seconds"), ("loop", "train_seconds")):
            ratio = median(contestants[0], key) / median(who, key)
            cells.append(f"{label} {median(who, key):6.2f} s {ratio:5.1f}x")
        times = [run["train_seconds"] for run in runs[who]]
        cells.append(f"loops from {min(times):.2f} to {max(times):.2f} s")
        rate = count * WORKLOADS[name].flops_per_update / median(who, "train_seconds")
        cells += [f"{median(who, 'peak_mb'):5.0f} MB", f"{rate / peak:4.0%} of the matrix peak"]
        cells += [f"score {median(who, 'score'):.3g}"] if "score" in runs[who][0] else []
        print(f"  {who:<11} {'   '.join(cells)}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("workloads", nargs="*", help=f"default: {', '.join(WORKLOADS)}")
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--only", help=f"some of {','.join(CONTESTANTS)}; ratios are to the first")
    parser.add_argument("--avx2", action="store_true", help="hold all contestants to AVX2")
    options = parser.parse_args()
    os.environ |= AVX2 if options.avx2 else {}
    if unknown := set(options.workloads) - set(WORKLOADS):
        parser.error(f"unknown workload {unknown.pop()}; choose from {', '.join(WORKLOADS)}")
    if not (options.only or importlib.util.find_spec("stable_baselines3")):
        sys.exit("The benchmark needs Stable-Baselines3. Run: scripts/setup bench")
    optional = ("rltools", "rsl_rl", "rejax")
    installed = [who for who in CONTESTANTS if who not in optional or importlib.util.find_spec(who)]
    contestants = options.only.split(",") if options.only else installed
    if unknown := set(contestants) - set(installed):
        parser.error(f"cannot run {unknown.pop()}; choose from {','.join(installed)}")
    os.environ |= {f"{library}_NUM_THREADS": "1" for library in ("OMP", "MKL", "OPENBLAS")}
    use_cores(1)
    print(f"Matrix peak: {(peak := matrix_peak()) / 1e9:.0f} GFLOP/s")
    for name in options.workloads or WORKLOADS:
        usual = [who for who in contestants if name in _ONLY_ON.get(who, [name])]
        race(name, contestants if options.only else usual, options.repeats, peak)


if __name__ == "__main__":
    main()
