"""Runs the CUDA tests, and then races rlrun against SB3 and rsl_rl on a GPU, in ten minutes.

    scripts/setup bench mujoco atari && .venv/bin/pip install rsl-rl-lib
    .venv/bin/python scripts/benchmark_gpu.py

A row whose packages are missing is left out, and so is any for which the time has run out.
"""

import argparse
import importlib.util
import subprocess
import sys
import time
from pathlib import Path

from benchmark import measure

SECONDS, SECONDS_FOR_TESTS = 600, 240
ROWS = {  # the rival, the lead that rlrun aims at, and the packages that the row needs
    "sac-cheetah-gpu": ("sb3", 5.0, ["stable_baselines3", "mujoco"]),
    "dqn-pong-gpu": ("sb3", 2.5, ["stable_baselines3", "ale_py", "cv2"]),
    "ppo-pong-gpu": ("sb3", 2.5, ["stable_baselines3", "ale_py", "cv2"]),
    "ppo-tensor-gpu": ("rsl_rl", 2.0, ["rsl_rl"]),
}


def run_tests() -> bool:
    command = [sys.executable, "-m", "pytest", "-q", "-n", "4", "-m", "", "--tb=short"]
    command += ["tests/backends/test_cuda.py"]
    try:
        root = Path(__file__).parents[1]
        return subprocess.run(command, cwd=root, timeout=SECONDS_FOR_TESTS).returncode == 0
    except subprocess.TimeoutExpired:
        print(f"The tests took over {SECONDS_FOR_TESTS} s.")
        return False


def race(name: str, device: str, deadline: float) -> None:
    rival, aim, packages = ROWS[name]
    if missing := [each for each in packages if not importlib.util.find_spec(each)]:
        return print(f"{name}: left out, since it needs {', '.join(missing)}")
    ours, theirs = (
        measure(name, who, device=device, seconds=deadline - time.monotonic())
        for who in ("torch", rival)
    )
    if ours["n_updates"] != theirs["n_updates"]:
        print(f"{name} is not a fair race: {ours['n_updates']} and {theirs['n_updates']} updates")
    times = ours["train_seconds"], theirs["train_seconds"]
    line = f"{name}: rlrun {times[0]:.1f} s, {rival} {times[1]:.1f} s: {times[1] / times[0]:.1f}x"
    scores = f", scores {ours['score']:.3g} and {theirs['score']:.3g}" if "score" in ours else ""
    return print(f"{line} (the aim is {aim}x){scores}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("rows", nargs="*", help="default: the tests, and then " + ", ".join(ROWS))
    parser.add_argument("--device", default="cuda")
    options, deadline = parser.parse_args(), time.monotonic() + SECONDS - 20
    import torch

    if options.device != "cpu" and not torch.cuda.is_available():
        sys.exit("torch finds no GPU.")
    has_passed = bool(options.rows) or run_tests()
    for name in options.rows or ROWS:
        try:
            race(name, options.device, deadline)
        except SystemExit as failure:
            has_passed = False
            print(failure, flush=True)
    sys.exit(not has_passed)


if __name__ == "__main__":
    main()
