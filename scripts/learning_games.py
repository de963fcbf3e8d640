"""Reproduces the games' table of docs/learning.md. It needs `scripts/setup pettingzoo`.

Each run's best checkpoint plays 1,000 games against each opponent, from both seats in turn.
"""

import argparse
import statistics
from pathlib import Path

from learning import Row, train
from results import print_header, print_row

import rlrun
from rlrun.runs.directory import RunDirectory

OPPONENTS = Path(__file__).with_name("game_opponents.py")
GAMES = {"tictactoe_v3": "perfect_tic_tac_toe", "connect_four_v3": "tactical_connect_four"}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("games", nargs="*", help=f"default: {', '.join(GAMES)}")
    parser.add_argument("--root", type=Path, default=Path("runs/learning"))
    parser.add_argument("--workers", type=int, default=1)
    options = parser.parse_args()

    print_header(["Game", "Steps", "Seconds", "Opponent", "Wins, by seed", "Losses, by seed"])
    for game in options.games or GAMES:
        row = Row("ppo", f"pettingzoo.classic.{game}:env", published="none", goal=0, seeds=3)
        runs = train(row, options.root / game, ["env.workers=0"], options.workers)
        manifests = [RunDirectory(run).read_manifest() for run in runs]
        seconds = statistics.median(each["wall_seconds"] for each in manifests)
        for opponent in ("random", f"{OPPONENTS}:{GAMES[game]}"):
            results = [rlrun.evaluate(run, episodes=1000, opponent=opponent) for run in runs]
            cells = [game, f"{manifests[0]['total_steps']:,}", f"{seconds:.0f}"]
            cells.append(opponent.rpartition(":")[2].partition("_")[0])
            for rate in ("win_rate", "loss_rate"):
                cells.append(", ".join(f"{each.summary()[rate]:.1%}" for each in results))
            print_row(cells)


if __name__ == "__main__":
    main()
