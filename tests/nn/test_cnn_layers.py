"""`env.cnn_layers` shapes the CNN, and goes wherever the policy goes."""

import numpy as np
import pytest

import rlrun
from tests.support import A2C, BACKENDS, assert_same_run, learned, tiny, train

SPOT = f"{A2C} {tiny('Spot')} callbacks=none"
LAYERS = "env.cnn_layers=[[48,4,2],[16,1,1]]"


def cnn_shapes(run):
    arrays = learned(run).items()
    return sorted(
        a.shape for n, a in arrays if "policy" in n and "cnns" in n and "weight" in n[-6:]
    )


@pytest.mark.sampled
@pytest.mark.parametrize("backend", BACKENDS)
def test_the_layers_hold_in_a_resume_and_a_warm_start(cli, backend):
    whole, half = (
        train(SPOT, LAYERS, f"backend={backend} total_steps={steps}").run_dir for steps in (20, 10)
    )
    # A side of 12 leaves 5 places for a kernel of 4 with a stride of 2.
    assert cnn_shapes(whole) == [(16, 48, 1, 1), (48, 3, 4, 4), (128, 16 * 5 * 5)]
    assert cli("resume", half, "total_steps=20")[0] == 0
    assert_same_run(whole, half)
    assert cnn_shapes(train(SPOT, f"init_from={whole} total_steps=5").run_dir) == cnn_shapes(whole)


def test_an_exported_file_acts_as_the_policy_does():
    runtime = pytest.importorskip("onnxruntime")
    run = train(SPOT, LAYERS, "env.kwargs.box=true total_steps=10").run_dir
    policy = rlrun.load(run)
    rlrun.export_onnx(run, "x.onnx")
    images = np.random.default_rng(0).integers(0, 256, (9, 12, 12, 3), np.uint8)
    session = runtime.InferenceSession("x.onnx")
    [actions] = session.run(None, {session.get_inputs()[0].name: images})
    assert np.ptp(actions) > 1e-4
    np.testing.assert_allclose(actions, policy.act_batch(images), atol=1e-6)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ("env.cnn_layers=[[8,3,1]]", "a multiple of 16"),
        ("env.cnn_layers=[[16,3]]", "[filters, kernel, stride]"),
        ("env.cnn_layers=[[16,3,0]]", "env.cnn_layers"),
        ("env.cnn_layers=[[16,8,2],[16,4,1]]", "layer 2 sees only 3x3"),
        (f"{LAYERS} env.image=false", "needs an image"),
    ],
)
def test_layers_that_cannot_be_built_are_refused(cli, settings, message):
    code, _, err = cli(*SPOT.split(), *settings.split())
    assert code == 2 and message in err
