"""`rlrun record RUN [env.KEY=VALUE ...]`: a checkpoint's episodes, as a data file."""

import rlrun
from rlrun.cli.options import (
    Parser,
    add_checkpoint_options,
    add_episode_options,
    out_file,
    policy_arguments,
)
from rlrun.core.terminal import say


def run(arguments: list[str]) -> int:
    parser = Parser(prog="rlrun record", description="Write a policy's episodes, for data=.")
    add_checkpoint_options(parser)
    add_episode_options(parser, default=100)
    parser.add_argument("--out", metavar="FILE", help="a .npz file; default: RUN/episodes.npz")
    options = parser.parse_intermixed_args(arguments)

    path = out_file(options, "episodes", ".npz")
    result = rlrun.record_data(options.run, path, **policy_arguments(options))
    say(
        f"Wrote {path}: {len(result.rewards):,} episodes, {result.lengths.sum():,} steps, mean "
        f"reward {result.mean_reward:.5g}."
    )
    return 0
