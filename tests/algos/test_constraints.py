"""`env.constraints`: the policy that earns most within its budgets, and feasible ones first."""

import json
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import rlrun
from rlrun.assemble.plan import make_plan
from rlrun.evaluation.results import Evaluation, Goal
from rlrun.experience.buffer.prices import Prices
from rlrun.runs.sweep import Job
from rlrun.sweeps.search.trials import Trial, winner_of
from tests.support import configure, logged, manifest, needs, train

OFFERS = "env=tests.budget_envs:Offers"
COMMON = (
    "algo.hidden=[32] algo.gamma=1 algo.lr=5e-3 callbacks.eval={every:400,episodes:1,test_steps:40}"
)
PPO = f"algo=ppo {COMMON} n_envs=4 total_steps=8000"
PPO += " algo.n_steps=32 algo.batch_size=128 algo.ent_coef=0.05"
SAC = f"algo=sac {COMMON} algo.batch_size=64 algo.tau=0.1 algo.ent_coef=0.1 total_steps=4000"
GRU = "algo.recurrent=gru algo.recurrent_size=16 algo.lr=2e-3 total_steps=16000"
FINER = "algo.ent_coef=0.02 algo.lr=2e-3 total_steps=8000 callbacks.eval.episodes=30"
ci = pytest.mark.ci


@pytest.mark.sampled
@pytest.mark.parametrize(
    ("settings", "reward"),
    [
        (f"{PPO} {OFFERS} env.constraints.cost=2.5", 7),
        (f"{PPO} {OFFERS} env.constraints.cost=2.5e6 env.kwargs.scale=1e6", 7),
        (f"{PPO} {OFFERS} env.constraints={{cost:2.5,noise:0}}", 5),
        pytest.param(
            f"{PPO} {OFFERS} env.constraints.cost=2.5e-6 env.kwargs.scale=1e-6", 7, marks=ci
        ),
        pytest.param(f"{PPO} {OFFERS} env.constraints.cost=1.5", 4, marks=ci),
        pytest.param(f"{PPO} {OFFERS} env.constraints.cost=9", 10, marks=ci),
        pytest.param(
            f"{PPO} {OFFERS} env.constraints.cost=2.5 env.kwargs.masked=true", 5, marks=ci
        ),
        pytest.param(f"{PPO} {OFFERS} env.constraints.cost=2.5 {GRU}", 7, marks=ci),
        pytest.param(f"{PPO} {OFFERS} env.constraints.cost=2.5 backend=torch", 7, marks=ci),
        pytest.param(
            f"{PPO} env=tests.budget_envs:CompiledOffers env.constraints.cost=2.5", 7, marks=ci
        ),
        pytest.param(
            f"{PPO} env=tests.budget_envs:vector_offers env.vector=true env.constraints.cost=2.5",
            7,
            marks=ci,
        ),
        pytest.param(f"{SAC} {OFFERS} env.constraints.cost=2.5", 7, marks=ci),
        pytest.param(f"{SAC} {OFFERS} env.constraints.cost=2.5 backend=torch", 7, marks=ci),
    ],
)
def test_it_finds_the_best_offers_within_its_budget(settings, reward):
    run = train(settings).run_dir
    best = rlrun.evaluate(run, episodes=1)
    assert best.mean_reward == reward and best.figures["feasible"]
    assert manifest(run)["native_env"] == ("Compiled" in settings)


@pytest.mark.parametrize("algo", [PPO, pytest.param(f"{SAC} {FINER}", marks=ci)])
def test_the_price_is_the_lagrange_multiplier(algo):
    """At a throttle of 0.25, the root's slope is 1."""
    run = train(algo, "env=tests.budget_envs:Throttle env.constraints.cost=1 log_every=200").run_dir
    test, prices = manifest(run)["test"], [*logged(run, "train/price/cost").values()]
    assert 1.85 < test["mean_reward"] < 2.01 and np.mean(prices[-10:]) == pytest.approx(1, abs=0.3)
    assert 0.8 < test["constraints"]["cost"]["mean"] < 1.02


@given(
    st.lists(st.tuples(st.integers(0, 9), st.booleans()), min_size=6, max_size=60),
    st.integers(1, 9),
)
def test_episodes_costs_add_up_however_the_steps_come(steps, size):
    costs, ended = np.array(steps[: len(steps) // 3 * 3]).reshape(-1, 3, 2).transpose(2, 0, 1)
    expected = []
    for column, flags in zip(costs.T, ended.T, strict=True):
        expected += [part.sum() for part in np.split(column, np.flatnonzero(flags) + 1)[:-1]]
    prices, found = Prices({"cost": 1}, n_envs=3, horizon=100), []
    for rows in (slice(at, at + size) for at in range(0, len(costs), size)):
        some = costs[rows, :, None], ended[rows] > 0, ended[rows] >= 0
        found += prices._finished(*some)[:, 0].tolist()
    assert sorted(found) == sorted(expected)


def test_feasible_ranks_first_and_then_the_surely_feasible():
    goal = Goal(budgets={"cost": 2.0})

    def rank(reward, *costs):
        info, count = {"cost": np.array(costs, float)}, len(costs)
        return goal.rank(
            goal.scores(Evaluation(np.full(count, reward), np.ones(count), None, 0, info))
        )

    ranks = [rank(2, 2, 2), rank(1, 0, 1), rank(5, 0, 4), rank(3, 2.1, 2.1), rank(9, 4.2, 4.2)]
    assert ranks == sorted(ranks, reverse=True)


def test_a_search_crowns_the_best_trial_within_the_budget():
    outcomes = [(9.0, 0.5), (3.0, 0.0), (4.0, 0.0), (12.0, 0.1)]
    trials = [
        Trial(number, [Job(number, "", "", {}, status="finished", score=score, excess=excess)])
        for number, (score, excess) in enumerate(outcomes)
    ]
    assert winner_of(trials, "maximize").number == 2 and winner_of(trials, "minimize").number == 1
    assert winner_of([trials[0], trials[3]], "maximize").number == 3


@needs("onnx")
def test_a_budget_that_cannot_be_met_is_said_everywhere(cli):
    settings = f"{PPO} {OFFERS} env.kwargs.least=0.5 env.constraints.cost=1 total_steps=800 name=x"
    settings += " env.wrappers=[tests.budget_envs.Jitter] callbacks.eval.episodes=5"
    code, out, _ = cli(*settings.split())
    assert code == 0 and "No checkpoint met the budget" in out and "over its budget: cost is" in out
    assert "OVER the budget of 1. Episodes over it: 100%" in out
    assert "over budget" in cli("ls")[1] and "OVER" in cli("eval", "runs/x_1")[1]
    assert "This policy is over budget: cost is" in cli("export", "runs/x_1")[2]
    assert "The cost cost" in rlrun.report("runs/x_1").read_text()


@pytest.mark.ci
@needs("matplotlib")
def test_a_sweep_over_budgets_draws_the_trade_off_with_the_feasible_first(cli):
    settings = f"{PPO} {OFFERS} env.wrappers=[tests.budget_envs.Jitter] env.kwargs.least=0.1"
    assert cli("-m", *settings.split(), "env.constraints.cost=0.1,1.8,2.7")[0] == 0
    groups = json.loads(cli("compare", "runs", "--json")[1])["groups"]
    assert [(each["budget/cost"], each["feasible"]) for each in groups] == [
        (2.7, True),
        (1.8, True),
        (0.1, False),
    ]
    assert [each["iqm"] for each in groups[:2]] == [7, 4]
    rlrun.compare("runs").save("out")
    assert Path("out/tradeoff_1_1.png").stat().st_size > 1000


def test_short_episodes_get_a_larger_evaluation():
    run = train("algo=ppo total_steps=8", OFFERS, "env.constraints.cost=2").run_dir
    assert np.load(run / "evaluations.npz")["info/cost"].shape == (1, 200)


@pytest.mark.parametrize(
    "typed", ["callbacks.eval.episodes=10", "callbacks.eval={episodes:10}", "experiment=mine.yaml"]
)
def test_the_usual_number_of_episodes_stays_if_it_is_typed(typed):
    Path("mine.yaml").write_text("callbacks: {eval: {episodes: 10}}")
    plan = make_plan(configure("algo=ppo", OFFERS, "env.constraints.cost=2", typed))
    assert plan.config.callbacks["eval"]["episodes"] == 10


@pytest.mark.parametrize(("budget", "episodes"), [("env.constraints.cost=2", 10), ("", 200)])
def test_a_repeated_run_keeps_its_episodes_unless_its_budget_is_new(budget, episodes):
    run = train("algo=ppo total_steps=8 callbacks.eval.episodes=10", OFFERS, budget).run_dir
    plan = make_plan(configure(f"experiment={run}/config.yaml env.constraints.cost=2"))
    assert plan.config.callbacks["eval"]["episodes"] == episodes


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        (f"algo=dqn {OFFERS} env.constraints.cost=2", "dqn cannot keep env.constraints"),
        (f"algo=ppo {OFFERS} env.constraints.cots=2", "has not given cots"),
        (f"algo=ppo {OFFERS} env.constraints.cost=two", "env.constraints.cost"),
        (f"algo=ppo {OFFERS} env.constraints.cost=2 env.info_keys.cost=max", "is for a sum"),
    ],
)
def test_mistakes(cli, settings, message):
    code, _, err = cli(*settings.split())
    assert code == 2 and message in err and not Path("runs").exists()
