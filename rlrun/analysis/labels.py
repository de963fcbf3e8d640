"""What a comparison calls its groups."""

from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from pathlib import Path

from rlrun.analysis.records import Record, as_text, differing
from rlrun.errors import ConfigError, suggest


def labels_of(groups: Sequence[Sequence[Record]]) -> list[str]:
    """For the groups of one env: the name that the user gave, or else the algorithm. Groups that
    would share a label add the settings in which they differ."""
    stems = [_stem(runs) for runs in groups]
    labels = list(stems)
    for stem in set(stems):
        places = [at for at, each in enumerate(stems) if each == stem]
        firsts = [groups[at][0] for at in places]
        has_one_algorithm = len({run.algo for run in firsts}) == 1
        for at, run, settings in zip(places, firsts, differing(firsts), strict=True):
            words = [stem, "" if has_one_algorithm else run.algo, as_text(settings)]
            labels[at] = " ".join(filter(None, words))
    counts = Counter(labels)
    return [
        label if counts[label] == 1 else f"{label} ({runs[0].path.name})"
        for label, runs in zip(labels, groups, strict=True)
    ]


def key_for(label: str, runs: Sequence[Record], wanted: Mapping[str, str]) -> str | None:
    """The key of `wanted` that means this group: its label, or the path of one of its runs."""
    paths = {run.path.resolve() for run in runs}
    return next((key for key in wanted if key == label or _as_path(key) in paths), None)


def split_pairs(arguments: Iterable[str], known: Collection[str], option: str) -> dict[str, str]:
    """Reads each KEY=VALUE. Either part may hold a `=`, so the longest known key decides."""
    pairs = {}
    for argument in arguments:
        keys = [key for key in known if argument.startswith(f"{key}=")]
        key = max(keys, key=len, default=argument.partition("=")[0])
        if not (value := argument[len(key) + 1 :]):
            raise ConfigError(f"{option} {argument!r} needs a value after its `=`.")
        pairs[key] = value
    return pairs


def refuse_unknown(given: Iterable[str], known: Collection[str], what: str) -> None:
    for key in given:
        if key not in known:
            raise ConfigError(f"There is no {what} {key!r}. {suggest(key, known)}")


def _stem(runs: Sequence[Record]) -> str:
    is_named = runs[0].has_own_name and len({run.name for run in runs}) == 1
    return runs[0].name if is_named else runs[0].algo


def _as_path(text: str) -> Path | None:
    try:
        return Path(text).expanduser().resolve()
    except (OSError, ValueError, RuntimeError):
        return None
