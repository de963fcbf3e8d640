"""Sweeps under Hydra's Ray launcher, and Ray Tune."""

import json
import sys
from pathlib import Path

import pytest

from rlrun.system.lock import is_locked
from tests.support import REPOSITORY, RLRUN, assert_same_run, manifest, train, wait_for
from tests.sweeps.cluster import IN_NAMESPACES, ended, isolated, on_two_hosts
from tests.sweeps.common import SMALL, SWEEP, jobs, waiting
from tests.test_docs import blocks

pytest.importorskip("hydra_plugins.hydra_ray_launcher")
pytestmark = IN_NAMESPACES

ENV = "env=mine/gated_env.py:Gated"
ON_RAY = [
    "hydra/launcher=ray",
    "hydra.launcher.ray.init.address=10.77.0.1:6379",
    "hydra.launcher.ray.init._node_ip_address=10.77.0.1",
    "hydra.launcher.ray.remote.num_cpus=1",
]


def test_a_job_whose_host_is_killed_resumes_on_another():
    def on_worker():
        records = (json.loads(file.read_text()) for file in SWEEP.glob("jobs/*/job.json"))
        return next((job for job in records if job["host"] == "worker" and job["run"]), None)

    Path("shut").touch()
    settings = ENV, *SMALL, "callbacks.checkpoint.every=90"
    sweep = on_two_hosts(["mine"], *RLRUN, "-m", "seed=0,1,2", *settings, *ON_RAY)
    try:
        wait_for(lambda: on_worker() or sweep.poll() is not None)
        victim = Path("runs", on_worker()["run"])
        wait_for(lambda: len(waiting()) == 2)
        Path("kill_worker").touch()
        wait_for(lambda: sweep.poll() is not None or not is_locked(victim))
    finally:
        Path("shut").unlink()
        code, out = ended(sweep)
    assert code == 0 and "resumed, on" in out, out
    assert sorted(job["run"] for job in jobs()) == ["x_1", "x_2", "x_3"]
    assert [each["step"] for each in manifest(victim)["resumes"]] == [90]
    assert_same_run(victim, train(*settings, f"seed={manifest(victim)['seed']}").run_dir)


def test_a_host_that_does_not_share_root_is_named_before_any_job_starts():
    code, out = ended(on_two_hosts(["runs"], *RLRUN, "-m", "seed=0,1", ENV, *SMALL, *ON_RAY))
    assert code == 2 and "The worker 10.77.0.2 does not share" in out, out
    assert not list(Path("runs").glob("x_*"))


def test_the_ray_tune_example():
    (example,) = [c for _, c in blocks(REPOSITORY / "docs/python.md") if c.startswith("# tune_lr")]
    Path("tune_lr.py").write_text(example)
    start = "import ray, runpy; ray.init(include_dashboard=False, _node_ip_address='10.77.0.1')"
    code, out = ended(
        isolated(
            sys.executable, "-c", f"{start}; runpy.run_path('tune_lr.py', run_name='__main__')"
        )
    )
    runs = [manifest(run) for run in Path("runs").iterdir()]
    assert code == 0 and len(runs) == 3 and "Best:" in out, out
    assert all(run["status"] != "failed" and run["step"] <= 41_000 for run in runs)
    assert any(run["step"] < 40_000 for run in runs)
