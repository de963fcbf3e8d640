"""Imports every section of the Zoo's own files that is for an algorithm that rlrun has, and counts
those that import fully. It needs `scripts/setup bench`."""

import importlib.util
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from rlrun.sb3.settings import Translation
from rlrun.sb3.zoo import algorithm_of, read_sections, translate

FILES = "a2c crossq ddpg dqn ppo ppo_lstm qrdqn sac td3 tqc".split()  # noqa: SIM905


def translations() -> Iterator[tuple[str, str, Translation]]:
    package = importlib.util.find_spec("rl_zoo3")
    assert package and package.origin, "Run: scripts/setup bench"
    for name in FILES:
        path = Path(package.origin).with_name("hyperparams") / f"{name}.yml"
        for env, section in read_sections(path).items():
            yield name, env, translate(section, algorithm_of(path, None))


def main() -> None:
    sections, whole, causes = Counter[str](), Counter[str](), Counter[str]()
    for name, _, translation in translations():
        sections[name] += 1
        whole[name] += not translation.left_out
        causes.update({line.partition(" (")[0] for line in translation.left_out})
    print(f"{whole.total()} of {sections.total()} sections import fully.")
    print(", ".join(f"{name} {whole[name]}/{count}" for name, count in sections.items()))
    print("Not carried over:", ", ".join(f"{key} {count}" for key, count in causes.most_common()))


if __name__ == "__main__":
    main()
