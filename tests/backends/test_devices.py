import pytest
import torch

from rlrun.assemble.plan import make_plan
from tests.support import QUICK, assert_same_run, configure, quick, tiny, train


class Dropping(torch.nn.Module):
    def __init__(self, shapes):
        super().__init__()
        linear = torch.nn.Linear(shapes["vector"][0], 8)
        self.layers = torch.nn.Sequential(linear, torch.nn.LayerNorm(8), torch.nn.Dropout(0.5))

    def forward(self, obs):
        return self.layers(obs["vector"])


@pytest.mark.parametrize(
    ("settings", "device"),
    [("algo=ppo", "cpu"), ("algo.hidden=[1024,1024]", "cuda"), (tiny("Spot"), "cuda")],
)
def test_auto_keeps_only_small_mlps_off_a_gpu(monkeypatch, settings, device):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    assert make_plan(configure(settings)).backend.device == device


@pytest.mark.parametrize("case", ["dqn-torch", "ppo-torch", "sac-torch", "td3-torch"])
def test_a_users_network_with_dropout_is_seeded_by_the_run(case):
    common = quick(case), f"algo.network._target_={__file__}:Dropping total_steps=64"
    first = train(*common, "callbacks=none")
    torch.manual_seed(99)
    assert_same_run(first.run_dir, train(*common, "callbacks.eval={every:20,episodes:1}").run_dir)
    assert "encoder.custom.layers.0.weight" in first._algorithm.learner.weights()


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
@pytest.mark.parametrize("case", [case for case in QUICK if "fast" not in case])
def test_a_run_on_the_gpu_is_scored_on_the_cpu(cli, case):
    trainer = train(quick(case, "Spot"), "device=cuda total_steps=64")
    assert trainer.manifest["device"] == "cuda" and cli("eval", trainer.run_dir)[0] == 0
