"""Tab completion, by Hydra's usual command: eval "$(rlrun -sc install=bash)"."""

import logging
import os
import re
from contextlib import suppress

from rlrun.cli.main import VERBS
from rlrun.errors import ConfigError
from rlrun.system.terminal import say

_INSTALL = {
    "install=bash": "complete -o nospace -o default -C 'rlrun -sc query=bash' rlrun",
    "install=zsh": """\
_rlrun() {
  local -a found=(${(f)"$(COMP_LINE="$words[1,CURRENT-1] $PREFIX" rlrun -sc query=bash)"})
  compset -P '*='
  compadd -Q -S '' -- $found || _files
}
(( $+functions[compdef] )) || { autoload -U compinit && compinit }
compdef _rlrun rlrun""",
}


def run(arguments: list[str]) -> int:
    request = arguments[0] if arguments else ""
    if request in _INSTALL:
        say(_INSTALL[request])
    elif request == "query=bash":
        logging.getLogger("rlrun").setLevel(logging.ERROR)
        line = os.environ.get("COMP_LINE", "")
        *before, word = re.split(r"\s+", line[: int(os.environ.get("COMP_POINT", len(line)))])
        with suppress(ConfigError):  # a line that is wrong so far has no completion
            for candidate in _candidates(before[1:], word):
                if candidate.startswith(word):
                    # The shell replaces only what follows the last `=`.
                    say(candidate[word.rfind("=") + 1 :])
    else:
        raise ConfigError(f"-sc takes {' or '.join(_INSTALL)}.")
    return 0


def _candidates(before: list[str], word: str) -> list[str]:
    """Nothing, where the shell should offer file names."""
    if before and before[0] in VERBS.keys() - {"check"}:
        return []
    from rlrun.config.compose import Composer
    from rlrun.config.files import GROUPS

    folders = re.findall(r"(?:--config-dir|-cd)[ =](\S+)", " ".join(before))
    composer, (key, equals, _) = Composer(folders), word.partition("=")
    if key == "env" and equals:
        import gymnasium

        return [f"env={each} " for each in sorted({*composer.choices(key), *gymnasium.registry})]
    if equals:
        is_group = key in (*GROUPS, "search", "hydra/launcher", "hydra/sweeper")
        choices = composer.choices(key) if is_group else []
        return [f"{key}={choice} " for choice in choices if not choice.startswith("sampler/")]

    from rlrun.config.overrides import normalize
    from rlrun.config.resolve import resolve
    from rlrun.config.sections import BUILT_IN_CALLBACKS, BUILT_IN_LOGGERS
    from rlrun.core.state import flatten

    # Only built-in files are resolved: the user's may name code, which a Tab must not run.
    given = [each for each in before if re.fullmatch(r"(algo|callbacks|experiment)=[^,]+", each)]
    picked, built_in = composer.compose(normalize(given, multirun=False))[1], Composer()
    groups = [each for each in ("algo", "callbacks") if picked[each] in built_in.choices(each)]
    chosen = [f"{group}={picked[group]}" for group in groups]
    chosen += [each for each in before if each in [f"logger={name}" for name in BUILT_IN_LOGGERS]]
    config = resolve(built_in, chosen)
    keys = [key for key in flatten(config.to_dict()) if not key.endswith("_target_")]
    # One level at a time, as with folders.
    level = re.compile(rf"{re.escape(word)}[^.]*\.?")
    names = [
        *(f"{key}=" for key in (*GROUPS, *keys, "hydra/launcher", "hydra/sweeper")),
        *(f"callbacks.{name}." for name in BUILT_IN_CALLBACKS),
        "env.kwargs.",
    ]
    found = {match[0] for name in names if (match := level.match(name))}
    return sorted(found | (set() if before else {f"{verb} " for verb in VERBS}))
