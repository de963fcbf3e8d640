"""`rlrun eval RUN [--against ...]`: scores a policy or a rule, beside any baselines."""

import argparse
import contextlib
import json
import re
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

import rlrun
from rlrun.cli.using import add_episode_options, policy_arguments, policy_parser
from rlrun.errors import ConfigError
from rlrun.system.terminal import reserve_stdout, say

if TYPE_CHECKING:
    from rlrun.assemble.scoring import Score


def run(arguments: list[str]) -> int:
    options = _parse(arguments)

    from rlrun.analysis.pages import write_csv
    from rlrun.api.evaluating import is_a_rule
    from rlrun.system.files import output_file

    file = options.out and output_file(options.out, "episodes", ".csv")
    if file and options.cases and file.resolve() == Path(options.cases).expanduser().resolve():
        raise ConfigError(f"--out would write over the cases in {file}. Name another file.")
    stdout = reserve_stdout() if options.json else sys.stdout
    with contextlib.redirect_stdout(sys.stderr):
        keys = {"opponent": options.opponent} if options.opponent else {}
        if is_a_rule(options.run):
            keys["env"], options.overrides = _config_of(options), []
        keys |= policy_arguments(options) | {"against": options.against, "cases": options.cases}
        result = rlrun.evaluate(options.run, render=options.render, **keys)
    if file:
        write_csv(file, result.rows())
    with contextlib.redirect_stdout(stdout):
        say(
            json.dumps(_as_json(result)) if options.json else "\n".join(_lines(result, options.run))
        )
    return 0


def _parse(arguments: list[str]) -> argparse.Namespace:
    subject = "a run directory; or random, constant or FILE.py:NAME, with env="
    parser = policy_parser("eval", "Score a checkpoint or a rule on Gymnasium's env.", subject)
    add_episode_options(parser, default=None)
    parser.add_argument(
        "--against",
        metavar="BASELINE",
        nargs="+",
        action="extend",
        help="random, constant, FILE.py:NAME or another run; default: env.baseline",
    )
    parser.add_argument("--cases", metavar="FILE", help="named instances, as YAML or CSV")
    parser.add_argument("--out", metavar="ROWS.csv", help="write a row for each episode")
    parser.add_argument("--render", action="store_true", help="show the episodes in a window")
    parser.add_argument("--opponent", help="in a game: random, a run, or file.py:function")
    parser.add_argument("--json", action="store_true", help="print one JSON object")
    options = parser.parse_intermixed_args(arguments)
    if options.against:  # which has swallowed any keys after it
        keys = [each for each in options.against if re.match(r"\+*[\w.]+=", each)]
        options.against = [each for each in options.against if each not in keys]
        options.overrides = [*options.overrides, *keys]
    return options


def _config_of(options: argparse.Namespace) -> "rlrun.Config":
    from rlrun.config.compose import Composer
    from rlrun.config.overrides import normalize
    from rlrun.config.resolve import resolve
    from rlrun.config.trust import trusting

    if not any(re.match(r"\+*(env|env\.id|experiment)=", each) for each in options.overrides):
        raise ConfigError("A rule has no run to say which env it is for. Add env= or experiment=.")
    with trusting(options.trust):
        config = resolve(Composer(), normalize(options.overrides, multirun=False))
    return rlrun.Config.from_dict(config.to_dict())


def _as_json(result: "Score") -> dict[str, Any]:
    figures = dict(result.figures)
    if result.games:
        figures |= zip(("score", "score_low", "score_high"), result.match_score(), strict=True)
    counts = {"episodes": len(result.rewards), "distinct_episodes": figures["episodes"]}
    return figures | counts | {"checkpoint": result.checkpoint, "step": result.step}


def _lines(result: "Score", subject: str) -> Iterator[str]:
    from rlrun.evaluation.contest import (
        leading,
        lines_of_details,
        score_in,
        with_interval,
    )
    from rlrun.evaluation.verdict import amount

    figures, summary, count = result.figures, result.summary(), len(result.rewards)
    if result.checkpoint:
        subject = f"The {result.checkpoint} checkpoint (step {result.step:,})"
    repeats = f", which repeat {result.n_distinct():,}" * (result.n_distinct() < count)
    yield f"{subject}, {amount(figures | {'episodes': count})}{repeats}:"
    spread = f"std {summary['std_reward']:.3g}"
    if figures["low"] is not None:
        spread = f"95% interval {figures['low']:.5g} to {figures['high']:.5g}, {spread}"
    whose = f" as {figures['role']}" if "role" in figures else ""
    yield f"  reward   {summary['mean_reward']:.5g}{whose} ({spread})"
    yield f"  length   {summary['mean_ep_length']:.5g} (std {summary['std_ep_length']:.3g})"
    if "success_rate" in summary:
        yield f"  success  {summary['success_rate']:.1%}"
    if result.games:
        yield "  score    {:.1%} (95% interval {:.1%} to {:.1%})".format(*result.match_score())
    for tag in (
        t.removesuffix("win_rate") for t in summary if re.fullmatch("(as/.*/)?win_rate", t)
    ):
        rates = (f"{kind} {summary[f'{tag}{kind}_rate']:.1%}" for kind in ("win", "draw", "loss"))
        yield f"  {tag.replace('/', ' ').strip() or 'in all'}: {', '.join(rates)}"
    for name, value in summary.items():
        if name.startswith("info/"):
            yield f"  {name.removeprefix('info/'):<7}  {value:.5g}"
    if "metric" in figures and figures["against"]:
        goal = leading(figures)
        yield f"By {goal['metric']}, which is {with_interval(score_in(goal), goal)}:"
    yield from lines_of_details(figures)
