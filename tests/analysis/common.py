"""Run directories with chosen scores, written without training."""

from pathlib import Path

import numpy as np

from rlrun.runs.directory import RunDirectory
from rlrun.runs.naming import claim_numbered
from tests.support import configure


def fake_run(scores, *settings, steps=None, name=None, **manifest):
    steps = steps or [100 * (index + 1) for index in range(len(scores))]
    config = configure(f"preset=none total_steps={max(steps, default=1)}", *settings).to_dict()
    config["name"] = name or config["name"]
    run = RunDirectory(claim_numbered(Path("runs"), config["name"]))
    run.write_config(config)
    ended = {"status": "finished", "step": max(steps, default=1), "backend": "fast"}
    best = {"wall_seconds": 10.0, "best_mean_reward": max(scores, default=None)}
    run.write_manifest(ended | best | manifest)
    if scores:
        results = np.array(scores)[:, None] + [-1, 1]
        np.savez(run.path / "evaluations.npz", timesteps=steps, results=results)
    return run.path
