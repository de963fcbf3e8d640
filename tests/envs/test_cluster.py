"""`env.cluster=ray`, on two hosts. The second one lacks the user's files."""

import sys
from pathlib import Path

import numpy as np
import pytest

from tests.support import REPOSITORY, assert_same_run, manifest, records, wait_for
from tests.sweeps.cluster import IN_NAMESPACES, ended, on_two_hosts

pytest.importorskip("ray")
pytestmark = IN_NAMESPACES

ENV = """
import socket
from pathlib import Path

from fragile_envs import Walk


class Here(Walk):
    def __init__(self, seconds=0.0):
        super().__init__(seconds)
        self.bonus = float((Path(__file__).parent / "bonus.txt").read_text())
        print("made on", socket.gethostname(), flush=True)
"""
# With no route out, Ray must be told its own address.
CONNECTED = (
    "import ray; ray.init('10.77.0.1:6379', _node_ip_address='10.77.0.1'); "
    "from rlrun.cli.main import main; main()"
)
RLRUN = f'{sys.executable} -c "{CONNECTED}"'
SETTINGS = "algo=a2c algo.hidden=[8] env=mine/here.py:Here n_envs=4 logger=csv log_every=40"
SETTINGS += " preset=none"  # the general one fits its rollout to a short run's length
ON_RAY = "env.cluster=ray env.workers=2"


@pytest.fixture(autouse=True)
def project():
    Path("mine").mkdir()
    Path("mine/here.py").write_text(ENV)
    Path("mine/bonus.txt").write_text("0.5")
    Path("mine/fragile_envs.py").write_text((REPOSITORY / "tests/fragile_envs.py").read_text())


def test_a_run_there_equals_the_local_one_and_resumes_on_either(cli):
    short = f"{SETTINGS} total_steps=100 schedule_steps=200 callbacks=none"
    for name, settings in (("whole", f"{SETTINGS} total_steps=200"), ("goes", short)):
        assert cli(*settings.split(), f"name={name}")[0] == 0
    script = (
        f"{RLRUN} {SETTINGS} total_steps=200 {ON_RAY} name=there && "
        f"{RLRUN} {short} {ON_RAY} name=comes && "
        f"{RLRUN} resume runs/goes_1 total_steps=200 {ON_RAY}"
    )
    code, out = ended(on_two_hosts(["mine"], "bash", "-c", script))
    assert code == 0 and "made on worker" in out, out
    assert (
        cli("resume", "runs/comes_1", "total_steps=200", "env.cluster=null", "env.workers=0")[0]
        == 0
    )
    np.testing.assert_equal(records("runs/there_1"), records("runs/whole_1"))
    for run in ("runs/there_1", "runs/comes_1", "runs/goes_1"):
        assert_same_run(run, "runs/whole_1")
        assert manifest(run)["exact"], manifest(run)["resumes"]


def test_the_workers_of_a_killed_host_are_replaced():
    settings = "env.kwargs.seconds=0.01 total_steps=1600 env.worker_timeout=3 callbacks=none name=x"
    run = on_two_hosts(["mine"], "bash", "-c", f"{RLRUN} {SETTINGS} {ON_RAY} {settings}")
    progress = Path("runs/x_1/progress.csv")
    try:
        wait_for(lambda: run.poll() is not None or (progress.exists() and progress.stat().st_size))
        Path("kill_worker").touch()
    finally:
        code, out = ended(run)
    assert code == 0 and "made on worker" in out, out
    restarts = manifest("runs/x_1")["restarts"]  # Ray may first try the dead host again
    assert restarts and all("its machine" in each["cause"] for each in restarts)
    assert manifest("runs/x_1")["status"] == "finished"
