"""What a release made public keeps its name and its parameters."""

import inspect
import operator
import pkgutil
import re
from contextlib import closing

import rlrun.algos.dqn
import rlrun.callbacks
import rlrun.nn
from tests.support import REPOSITORY, build, quick

LINES = (REPOSITORY / "tests/fixtures/public.txt").read_text().splitlines()
PROMISED = [line.partition("(") for line in LINES if line.startswith("rlrun")]
ATTRIBUTES = [line.partition(".")[2] for line in LINES if line.startswith("algorithm.")]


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
    assert {*rlrun.__all__, *rlrun.callbacks.__all__, *rlrun.nn.__all__} <= listed
    assert {f"rlrun.nn:ops.{op}" for op in rlrun.nn.ops.__all__} <= {
        name for name, _, _ in PROMISED
    }


class Mine(rlrun.algos.dqn.DQN):
    def update(self, before, step):
        Mine.found = operator.attrgetter(*ATTRIBUTES)(self), len(self.sample())
        return {}


def test_an_algorithm_has_the_attributes_that_the_docs_use():
    with closing(build(quick("dqn-torch"), f"algo._target_={__name__}:Mine")) as trainer:
        trainer.learn(until=4)
    values, fields_of_a_batch = Mine.found
    assert len(values) == len(ATTRIBUTES) > 10 and fields_of_a_batch == 6


def test_dir_lists_the_public_names():
    assert {"Config", "load", "__version__"} <= set(dir(rlrun))
