"""`rlrun video RUN [env.KEY=VALUE ...]`: films a checkpoint."""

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
    parser = Parser(prog="rlrun video", description="Film a checkpoint. It needs no display.")
    add_checkpoint_options(parser)
    add_episode_options(parser, default=1)
    parser.add_argument("--out", metavar="FILE", help=".mp4 or .gif; default: RUN/video.mp4")
    options = parser.parse_intermixed_args(arguments)

    path = out_file(options, "video", ".mp4", ".gif")
    result = rlrun.record_video(options.run, path, **policy_arguments(options))
    say(f"Wrote {path}: {result.lengths.sum():,} steps, mean reward {result.mean_reward:.5g}.")
    return 0
