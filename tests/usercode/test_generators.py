"""Each piece of the user's code has global generators of its own."""

import os
import random
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from unittest import mock

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import rlrun
from rlrun.usercode.sandbox import Sandbox
from tests.support import A2C, assert_same_run, episodes, records, train, untidy
from tests.untidy_envs import Global


class Private:
    """Generators that nothing else can reach, seeded as a sandbox seeds the global ones."""

    def __init__(self, seed):
        self.python, self.numpy = random.Random(seed), np.random.RandomState(seed + 2**31)
        self.torch = torch.Generator().manual_seed(seed)


DRAWS = [
    lambda python, numpy, _: python.random(),
    lambda python, numpy, _: python.gauss(0, 1),
    lambda python, numpy, _: numpy.normal(),
    lambda python, numpy, _: numpy.rand(700).sum(),
    lambda python, numpy, _: numpy.seed(5),
    lambda python, numpy, _: python.seed(5),
    lambda python, numpy, generator: torch.randn(1, generator=generator).item(),
]


@given(st.lists(st.tuples(st.integers(0, 2), st.sampled_from([*DRAWS, "save"])), max_size=40))
def test_sandboxes_and_their_host_draw_as_if_each_were_alone(script):
    sandboxes, private = [Sandbox(0), Sandbox(1)], [Private(seed) for seed in range(3)]
    random.seed(2), np.random.seed(2 + 2**31), torch.manual_seed(2)
    for who, draw in script:
        if draw == "save":
            state, sandboxes[who % 2] = sandboxes[who % 2].state_dict(), Sandbox(99)
            sandboxes[who % 2].load_state_dict(state)
            continue
        expected = draw(private[who].python, private[who].numpy, private[who].torch)
        if who == 2:
            assert draw(random, np.random, None) == expected
        else:
            with sandboxes[who]:
                assert draw(random, np.random, None) == expected


@given(st.lists(st.tuples(st.integers(0, 2), st.sampled_from([*DRAWS[:-1], "move", *[None] * 4]))))
def test_sandboxes_that_hand_over_draw_and_move_as_if_each_were_alone(script):
    """Without torch, as on the fast backend, where the quick way is open."""
    sandboxes, private = [Sandbox(seed) for seed in range(3)], list(map(Private, range(3)))
    folders = [home := Path.cwd()] * 3
    outer = Sandbox(3)
    with outer, mock.patch.dict(sys.modules):
        del sys.modules["torch"]
        for who, draw in script:
            outer.hand_over(sandboxes[who])
            assert Path.cwd() == folders[who]
            if draw == "move":
                folders[who] = home / str(who)
                folders[who].mkdir(exist_ok=True)
                os.chdir(folders[who])
            elif draw:
                assert draw(random, np.random, 0) == draw(
                    private[who].python, private[who].numpy, 0
                )
    assert Path.cwd() == home


def test_a_host_keeps_a_bit_generator_of_its_own_choice():
    before = np.random.get_bit_generator()
    np.random.set_bit_generator(own := np.random.PCG64(1))
    try:
        with Sandbox(0):
            assert np.random.rand() == Private(0).numpy.rand()
        assert np.random.get_bit_generator() is own
        assert np.random.rand() == np.random.RandomState(np.random.PCG64(1)).rand()
    finally:
        np.random.set_bit_generator(before)


@pytest.mark.sampled
@pytest.mark.parametrize("source", ["numpy", "python"])
def test_an_evaluation_that_seeds_the_generators_does_not_rewind_training(source):
    env = untidy("Global", source=source, seeds=True)
    run = train(A2C, env, "total_steps=1000 callbacks.eval={every:100,episodes:2}").run_dir
    assert len({reward for reward, _ in episodes(run)}) == 100
    assert_same_run(run, train(A2C, env, "total_steps=1000 callbacks=none").run_dir)


@pytest.mark.sampled
@pytest.mark.parametrize("source", ["numpy", "python", "torch"])
def test_an_env_that_only_draws_repeats_with_its_seed(source):
    settings = A2C, untidy("Global", source=source), "n_envs=2 total_steps=100"
    first, again, other = (train(*settings, f"seed={seed}").run_dir for seed in (0, 0, 1))
    np.testing.assert_equal(records(first), records(again))
    assert len({*episodes(first), *episodes(other)}) == 20


@pytest.mark.ci
def test_workers_draw_what_one_process_does():
    settings = A2C, untidy("Global"), "n_envs=3 total_steps=120"
    assert_same_run(train(*settings).run_dir, train(*settings, "env.workers=2").run_dir)


@pytest.mark.ci
def test_the_python_api_leaves_the_callers_generators_even_from_threads():
    class Draws(rlrun.Callback):
        def on_episode(self, run, episode):
            np.random.seed(random.randrange(100))

    def learn(_):
        config = rlrun.Config("a2c").set(logger="none", total_steps=300, n_envs=2)
        with config.build(env=lambda: Global(seeds=True), callbacks=[Draws()]) as trainer:
            trainer.learn()
        return trainer.run_dir

    np.random.normal()  # the spare deviate is part of the state
    before = random.getstate(), np.random.get_state()
    alone = learn(0)
    with ThreadPoolExecutor() as pool:
        for run in pool.map(learn, range(3)):
            assert_same_run(run, alone)
    np.testing.assert_equal((random.getstate(), np.random.get_state()), before)


def test_an_evaluation_leaves_a_generator_that_the_envs_share_as_it_was():
    settings = A2C, untidy("Hides", where="shared_rng"), "n_envs=2 total_steps=100"
    evaluated = train(*settings, "callbacks.eval={every:30,episodes:1}").run_dir
    assert_same_run(evaluated, train(*settings, "callbacks=none").run_dir)
