"""Limits on memory, cores and disk are honoured, or get one line."""

from pathlib import Path

import pytest

from rlrun.system import limits
from tests.processes import limiting, windows_lacks
from tests.support import needs, run_process, train


@pytest.mark.parametrize(
    ("groups", "files"),
    [
        (
            "0::/user/job/step",
            {
                "user/job/step/memory.max": "max",
                "user/job/memory.max": "5000",
                "user/memory.max": "9000",
                "user/job/step/cpu.max": "max 100000",
                "user/cpu.max": "150000 100000",
            },
        ),
        (
            "5:memory:/job/step\n3:cpu,cpuacct:/job",
            {
                "memory/job/memory.limit_in_bytes": "5000",
                "cpu,cpuacct/job/cpu.cfs_quota_us": "50000",
                "cpu,cpuacct/job/cpu.cfs_period_us": "100000",
            },
        ),
        ("0::/", {"memory.max": "5000", "cpu.max": "100000 100000"}),
    ],
)
@windows_lacks("control groups")
def test_the_tightest_control_group_counts(monkeypatch, groups, files):
    for name, text in (files | {"self/cgroup": groups}).items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text(text + "\n")
    monkeypatch.setattr(limits, "_PROCESS", Path("self"))
    monkeypatch.setattr(limits, "_CGROUPS", Path())
    monkeypatch.setattr("os.sched_getaffinity", lambda _: range(64), raising=False)
    assert (limits.available_bytes(), limits.usable_cores()) == (5000, 1)


def limited(kind, size, *arguments):
    done = run_process(*arguments, **limiting(kind, size))
    assert "Traceback" not in done.stderr, done.stderr
    return done.returncode, done.stderr.splitlines()[-1]


@pytest.mark.ci
def test_a_buffer_beyond_ulimit_v_is_refused():
    code, line = limited("AS", 3 * 10**9, "algo.buffer_size=1e8")
    assert code == 2 and "Lower algo.buffer_size" in line and not Path("runs").exists()


@pytest.mark.ci
def test_a_library_that_does_not_fit_under_ulimit_v_gets_one_line():
    code, line = limited("AS", 5 * 10**8, "backend=torch", "algo.buffer_size=10")
    assert code == 1 and "ulimit -v" in line


@pytest.mark.ci
def test_a_full_disk_under_a_sweep_leaves_nothing():
    code, line = limited("FSIZE", 100, "-m", "seed=0,1")
    assert code == 1 and "File too large" in line and not list(Path("runs/.sweeps").iterdir())


@pytest.mark.ci
@needs("onnxruntime")
def test_a_full_disk_under_an_export_leaves_nothing():
    run = train("total_steps=5 callbacks=none").run_dir
    code, line = limited("FSIZE", 100, "export", run)
    assert code == 1 and "File too large" in line and not list(run.glob("*onnx*"))
