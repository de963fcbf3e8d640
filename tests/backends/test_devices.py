import pytest
import torch

from rlrun.assemble.plan import make_plan
from rlrun.backends.torch.backend import TorchBackend
from tests.networks import DROPOUT
from tests.support import assert_same_run, configure, manifest, quick, tiny, train


@pytest.mark.parametrize(
    ("settings", "device"),
    [
        ("algo=ppo", "cpu"),
        ("algo.hidden=[1024,1024]", "cuda"),
        (tiny("Spot"), "cpu"),
        (f"{tiny('Spot')} env.kwargs.shape=[32,32,3] algo=ppo", "cuda"),
    ],
)
def test_auto_keeps_only_small_networks_off_a_gpu(monkeypatch, settings, device):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(TorchBackend, "free_bytes", lambda _: 2**40)
    assert make_plan(configure(settings)).backend.device == device


@pytest.mark.sampled
@pytest.mark.parametrize("case", ["dqn-torch", "ppo-torch", "sac-torch", "td3-torch"])
def test_a_users_network_with_dropout_is_seeded_by_the_run(case):
    common = quick(case), DROPOUT, "total_steps=64"
    first = train(*common, "callbacks=none")
    torch.manual_seed(99)
    assert_same_run(first.run_dir, train(*common, "callbacks.eval={every:20,episodes:1}").run_dir)
    assert "encoder.custom.layers.0.weight" in first.parts.algorithm.learner.weights()


def test_torchs_out_of_memory_error_names_the_key_to_lower(cli, monkeypatch):
    def exhausted(*_):
        raise torch.OutOfMemoryError

    monkeypatch.setattr("rlrun.algos.a2c.A2C.update", exhausted)
    code, _, err = cli("algo=a2c", "backend=torch", "total_steps=100", "name=x")
    assert code == 1 and "Lower algo.batch_size" in err and "Traceback" not in err
    assert manifest("runs/x_1")["status"] == "failed"
