"""`Masked` raises on an illegal action, so a run that finishes took none."""

import pytest

import rlrun
from tests.support import DISCRETE, ON_POLICY, assert_same_run, manifest, quick, tiny, train

SHORT = "total_steps=64 callbacks.eval={episodes:3,deterministic:false}"


@pytest.mark.sampled
@pytest.mark.parametrize("case", DISCRETE)
def test_a_mask_in_any_place_and_type_gives_the_same_legal_run(cli, case):
    first = train(quick(case, "Masked"), SHORT)
    for setting in (
        "env.kwargs={where:info,form:int8}",
        "env.kwargs={where:obs,form:float32}",
        "env.kwargs={where:legal,form:list} env.mask=legal",
        "env.wrappers=[gymnasium.wrappers.RecordEpisodeStatistics] env.max_episode_steps=99",
    ):
        assert_same_run(first.run_dir, train(quick(case, "Masked"), SHORT, setting).run_dir)
    assert cli("eval", first.run_dir)[0] == 0
    policy = rlrun.load(first.run_dir)
    for legal in range(5):
        assert policy.act([0.5, 0.5], mask=[a == legal for a in range(5)]) == legal


@pytest.mark.sampled
@pytest.mark.parametrize("case", ON_POLICY)
@pytest.mark.parametrize("does", ["multi", "binary"])
def test_masks_over_several_heads(case, does):
    trainer = train(quick(case, "Masked"), SHORT, f"env.kwargs.does={does} algo.ent_coef=0.1")
    # The last choice is never legal, so no loss may have touched its logit.
    assert trainer.parts.algorithm.learner.weights()["actor.1.bias"][-1] == 0
    assert trainer.parts.algorithm.learner.weights()["actor.1.bias"].any() == (does == "multi")


def test_a_loaded_policy_finds_the_mask_in_the_observation():
    policy = rlrun.load(train(quick("ppo-torch", "Masked"), SHORT, "env.kwargs.where=obs").run_dir)
    assert policy.act({"x": [0, 0], "action_mask": [0, 0, 0, 1, 0]}) == 3
    with pytest.raises(ValueError, match="allows no action"):
        policy.act({"x": [0, 0]}, mask=[0] * 5)


def test_dqns_batches_carry_the_successors_mask():
    trainer = train(quick("dqn-fast", "Masked"), "total_steps=8")
    buffer = trainer.parts.buffer
    rows = buffer.latest(8).ravel()
    assert (buffer.transitions(rows[:2], 0.9, n_steps=2).next_mask == buffer.masks(rows[2:4])).all()


def test_masking_is_announced_and_can_be_turned_off(cli):
    common = "algo=maskable_ppo", tiny("Masked"), "total_steps=64", "algo.n_steps=32"
    code, _, err = cli(*common)
    assert code == 0 and "Masking actions with action_masks()" in err
    assert cli(*common, "env.mask=none")[0] == 2
    assert "illegal action" in cli(*common, "algo=ppo", "env.mask=false")[2]
    code, _, err = cli(*common, "name=x", "callbacks.eval.use_masking=false")
    assert code == 1 and "illegal action" in err and manifest("runs/x_1")["step"] == 64


@pytest.mark.parametrize(
    ("fault", "code", "message"),
    [
        ("none_at_end", 0, ""),
        ("raises_at_end", 0, ""),
        (
            "dead_end",
            1,
            "step 1. Env 0 of tests.tiny_envs:Masked: the action mask allows no action",
        ),
        ("short", 2, "has 4 entries, and these Discrete actions need 5"),
    ],
)
def test_faulty_masks(cli, fault, code, message):
    found, _, err = cli(*f"{quick('dqn-fast', 'Masked')} {SHORT} env.kwargs.fault={fault}".split())
    assert found == code and message in err and "Traceback" not in err


def test_a_mask_that_reset_does_not_give_is_not_ignored(cli):
    code, _, err = cli("check", tiny("Masked"), "env.kwargs.where=late")
    assert code == 1 and "the first reset() did not" in err
