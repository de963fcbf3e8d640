"""More threads on the fast backend give the same bits as one."""

import threading
from unittest import mock

import numpy as np
import pytest

from rlrun.backends.fast.compiler.matrix import TapeWriter
from rlrun.backends.fast.kernels.threads import Threads
from rlrun.backends.fast.runtime.tape import Tape
from tests.support import assert_same_run, manifest, quick, train, wait_for

WIDE = "algo={hidden:[128,128],batch_size:64} total_steps=120"


@pytest.fixture(autouse=True)
def three_cores():
    with mock.patch("rlrun.assemble.backend.usable_cores", lambda: 3):
        yield


@pytest.mark.parametrize("size", [2, 5])
def test_a_chain_of_shared_products_equals_the_plain_one_every_time(size):
    rng = np.random.default_rng(0)
    x, weight = rng.standard_normal((2, 203, 160), np.float32) / 10
    writer = TapeWriter()
    first = writer.wrap(x).product(writer.wrap(weight), relu=True)
    first.transposed_product(first).store_in(result := np.zeros((160, 160), np.float32))
    plain = Tape(writer.steps)
    shared = Threads(size).share_out(plain)
    assert [step.arguments[-1] for step in shared.steps] == [size, size]
    before = threading.active_count()
    for _ in range(200):
        x += 0.01
        shared.run()
        found = result.copy()
        plain.run()
        np.testing.assert_array_equal(found, result)
    wait_for(lambda: threading.active_count() <= before)  # idle helpers end


@pytest.mark.parametrize("settings", [f"{quick('sac-fast')} {WIDE}", quick("ppo-fast", "Spot")])
def test_a_run_is_the_same(settings):
    with mock.patch.object(Threads, "muster", autospec=True, side_effect=Threads.muster) as muster:
        one = train(settings, "total_steps=120 threads=1")
        assert not muster.called
        with mock.patch("rlrun.backends.fast.kernels.threads._SMALLEST_PART", 1000):
            three = train(settings, "total_steps=120 threads=3")
        assert muster.called
    assert_same_run(one.run_dir, three.run_dir)


def test_a_resume_with_other_threads_is_exact(cli):
    run_dir = train(quick("sac-fast"), WIDE).run_dir
    assert cli("resume", run_dir, "total_steps=130", "threads=2")[0] == 0
    assert (manifest(run_dir)["threads"], manifest(run_dir)["exact"]) == (2, True)
