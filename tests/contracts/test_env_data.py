"""What an env returns is copied and checked."""

import pytest

from rlrun.runs.checkpoint import read_checkpoint
from tests.support import QUICK, assert_same_run, logged, manifest, quick, train


@pytest.mark.sampled
@pytest.mark.parametrize("case", QUICK)
def test_types_and_reused_arrays_give_the_same_run(case):
    common = quick(case, "Typed"), "n_envs=2 total_steps=80 callbacks=none"
    plain = train(*common).run_dir
    for kwargs in ("{reward_type:int,dtype:float64}", "{reward_type:int8,reuse:true}"):
        other = train(*common, f"env.kwargs={kwargs}").run_dir
        assert_same_run(plain, other)
        assert logged(plain, "rollout/success_rate") == logged(other, "rollout/success_rate") != {}


@pytest.mark.sampled
@pytest.mark.parametrize("case", QUICK)
@pytest.mark.parametrize("field", ["observation", "reward"])
def test_nan_or_inf_stops_the_run_and_saves_the_steps_before_it(cli, tmp_path, case, field):
    settings = "preset=none name=x total_steps=100 ~callbacks.eval callbacks.checkpoint.every=20"
    code, _, err = cli(*f"{quick(case, 'Faulty')} env.kwargs.fault={field} {settings}".split())
    assert code == 1 and "Traceback" not in err
    run = manifest("runs/x_1")
    assert run["status"] == "failed" and run["error"] in err
    assert all(word in run["error"] for word in ("Env 0", "Faulty", "step 29", field))
    assert read_checkpoint(tmp_path / "runs/x_1/checkpoints/last.safetensors", "step")["step"] == 29


@pytest.mark.sampled
@pytest.mark.parametrize("case", QUICK)
def test_a_diverged_loss_stops_the_run(cli, case):
    code, _, err = cli(*quick(case).split(), "preset=none", "algo.lr=1e30", "total_steps=400")
    assert code == 1 and "diverged: train/" in err and "Traceback" not in err


def test_an_exception_in_the_env_keeps_its_traceback(cli):
    code, _, err = cli(*quick("dqn-fast", "Faulty").split(), "env.kwargs.fault=raise", "name=x")
    assert code == 1 and "tiny_envs.py" in err and "Traceback" in err
    assert manifest("runs/x_1")["error"] == "ZeroDivisionError: the env's own bug"
