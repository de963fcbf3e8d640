"""Times collection with and without env workers, on an env that burns 5 ms of CPU a step.

.venv/bin/python scripts/benchmark_workers.py
"""

import json
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

from gymnasium.envs.classic_control import CartPoleEnv


class BusyCartPole(CartPoleEnv):
    def step(self, action: Any) -> Any:
        until = time.thread_time() + 0.005
        while time.thread_time() < until:
            pass
        return super().step(action)


def collecting_seconds(workers: int) -> float:
    """The rollout is longer than the run, so all the time goes to acting and stepping."""
    settings = f"algo=ppo n_envs=4 env.workers={workers} total_steps=1600 callbacks=none"
    with tempfile.TemporaryDirectory() as root:
        command = [sys.executable, "-m", "rlrun", f"env={__file__}:BusyCartPole", f"root={root}"]
        subprocess.run([*command, *settings.split()], check=True, capture_output=True)
        return json.loads(next(Path(root).glob("*/run.json")).read_text())["train_seconds"]


if __name__ == "__main__":
    rounds = [(collecting_seconds(0), collecting_seconds(2)) for _ in range(3)]
    alone, shared = map(statistics.median, zip(*rounds, strict=True))
    print(f"in process {alone:.2f} s, 2 workers {shared:.2f} s: {alone / shared:.2f}x")
