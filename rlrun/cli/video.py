"""`rlrun video RUN`: films a checkpoint."""

from rlrun.cli.options import add_checkpoint_options, add_episode_options, output_file
from rlrun.cli.output import Parser, say


def run(arguments: list[str]) -> int:
    parser = Parser(prog="rlrun video", description="Film a checkpoint. It needs no display.")
    add_checkpoint_options(parser)
    add_episode_options(parser, default="1")
    parser.add_argument("--out", metavar="FILE", help=".mp4 or .gif; default: RUN/video.mp4")
    options = parser.parse_args(arguments)

    from rlrun.assemble.loading import load_saved, same_env, score
    from rlrun.evaluation.video import filming

    saved = load_saved(options.run, options.checkpoint)
    path, env = output_file(options, "video", ".mp4", ".gif"), same_env(saved)
    with filming(env.recipe, saved.policy, saved.config.seed, path) as camera:
        result = score(saved, env, camera, options.episodes or 1, options.seed)
    say(f"Wrote {path}: {result.lengths.sum():,} steps, mean reward {result.mean_reward:.5g}.")
    return 0
