"""What a release made public keeps its name and its parameters."""

import inspect
import operator
import pkgutil
import re
from types import SimpleNamespace

import rlrun
import rlrun.nn
from rlrun.config.schema import Normalize, RunConfig
from rlrun.config.sections import BUILT_IN_CALLBACKS, BUILT_IN_LOGGERS
from rlrun.config.sources import built_in_algorithms, built_in_target
from rlrun.envs.recipe import Recipe
from rlrun.usercode.targets import is_ours, locate
from tests.support import REPOSITORY, quick, train

LINES = (REPOSITORY / "tests/fixtures/public.txt").read_text().splitlines()
PROMISED = [line.partition("(") for line in LINES if line.startswith("rlrun")]
HANDED = [line.rpartition(".(") for line in LINES if ".(" in line]
KEYS = [re.fullmatch(r"(\w+)=([\w-]+)\((.*)\)", line).groups() for line in LINES if "=" in line]


def breaks(promised, thing):
    now = [each for each in inspect.signature(thing).parameters.values() if each.name != "self"]
    yield from (f"{name} is gone" for name in promised if name not in [each.name for each in now])
    for index, each in enumerate(now):
        if each.name not in promised and each.default is each.empty:
            yield f"the new {each.name} needs a default"
        elif each.kind in (each.KEYWORD_ONLY, each.VAR_KEYWORD):
            continue
        elif each.name in promised[:index] + promised[index + 1 :]:
            yield f"{each.name} has moved"


def test_a_call_that_worked_still_does():
    found = []
    for name, bracket, parameters in PROMISED:
        thing = pkgutil.resolve_name(name)
        if bracket:
            found += [f"{name}: {why}" for why in breaks(re.findall(r"\w+", parameters), thing)]
    assert found == []


def test_each_kind_of_break_is_seen():
    found = breaks(["a", "b", "c"], lambda a, new, b, optional=0: None)
    assert list(found) == ["c is gone", "the new new needs a default", "b has moved"]


def test_every_exported_name_is_on_the_list():
    listed = {name.partition(":")[2].partition(".")[0] for name, _, _ in PROMISED}
    assert {*rlrun.__all__, *rlrun.nn.__all__} <= listed
    assert {f"rlrun.nn:ops.{op}" for op in rlrun.nn.ops.__all__} <= {
        name for name, _, _ in PROMISED
    }


def test_a_key_that_worked_still_does():
    targets = {"algo": built_in_target, "callbacks": BUILT_IN_CALLBACKS.get}
    targets |= {"logger": BUILT_IN_LOGGERS.get, "env": id_of}
    sections = {"top": RunConfig, "normalize": Normalize, "env": Recipe}
    for group, name, keys in KEYS:
        kind = sections[name] if group == "section" else locate(targets[group](name))
        assert {*re.findall(r"\w+", keys)} <= inspect.signature(kind).parameters.keys(), name


def id_of(env):
    return re.search(r"id: (\S+)", (REPOSITORY / f"conf/env/{env}.yaml").read_text())[1]


class Hands(rlrun.Logger):
    def start(self, run):
        Hands.run = run

    def log(self, step, metrics): ...


def test_what_a_program_is_handed_has_the_attributes_that_the_docs_use():
    replay = train(quick("dqn-torch"), f"logger.hands._target_={__name__}:Hands")
    dqn, ppo = replay.parts.algorithm, train(quick("ppo-fast")).parts.algorithm
    handed = SimpleNamespace(algorithm=dqn, transitions=dqn.sample(), batch=dqn.sample_batch())
    handed.rollout, handed.logged_run = ppo.rollout(0.9), Hands.run
    handed.policy_batch = ppo.batch(handed.rollout)
    handed.score, handed.report = rlrun.evaluate(replay.run_dir), rlrun.compare(replay.run_dir)
    for holder, _, names in HANDED:
        operator.attrgetter(*re.findall(r"[\w.]+", names))(operator.attrgetter(holder)(handed))
    assert len(handed.transitions) == 6 and len(HANDED) > 10


def test_no_algorithm_is_more_than_five_of_our_classes_deep():
    for spec in built_in_algorithms().values():
        assert sum(map(is_ours, locate(spec["_target_"]).__mro__)) <= 5, spec["name"]


def test_dir_lists_the_public_names():
    assert {"Config", "load", "__version__"} <= set(dir(rlrun))
