"""Measures the diagnosis as a classifier: `diagnosis.py broken|held-out|presets [NAME ...]`.

On broken set-ups, it shows whether a finding names the cause. It then trains again with the keys
that the finding advises, and plays the two policies against each other. On presets, it lists every
finding, for a reader to judge.
"""

import argparse
import json
import re
import subprocess
import sys
import tempfile
from pathlib import Path

from broken_applied_envs import APPLIED
from broken_envs import BROKEN
from broken_envs_held_out import HELD_OUT

import rlrun

PRESETS = Path(__file__).parents[1] / "conf/preset"
ENVS = {  # for the presets that are not named after one
    "dqn/general": "env=FrozenLake-v1",
    "ppo/general": "env=Reacher-v5",
    "maskable_ppo/general": "env=Taxi-v4",
    "sac/general": "env=InvertedPendulum-v5",
    "atari": "env=ALE/Pong-v5",
    "mujoco": "env=Hopper-v5",
    "parking": "env=highway_env:parking-v0",
    "simple_spread": "env=mpe2.simple_spread_v4:parallel_env",
    "tictactoe": "env=pettingzoo.classic.tictactoe_v3:env",
    "connect_four": "env=pettingzoo.classic.connect_four_v3:env",
    "bit_flipping": "env=stable_baselines3.common.envs:BitFlippingEnv env.kwargs.n_bits=15",
}
ADVICE = re.compile(r"[Tt]ry ((?:[\w.]+=[\w.+-]*\w ?)+)")


class Refused(Exception):
    """The set-up did not get as far as training."""


def train(settings, seed, root):
    folder = Path(tempfile.mkdtemp(dir=root))
    words = [*settings.split(), f"seed={seed}", f"root={folder}", "name=run", "logger=csv"]
    done = subprocess.run([sys.executable, "-m", "rlrun", *words], capture_output=True, text=True)
    if not (run := folder / "run_1").is_dir():
        raise Refused(done.stderr.strip())
    warnings = re.findall(r"(?m)^Warning: (.*)", done.stderr)
    return run, json.loads((run / "run.json").read_text()) | {"warnings": warnings}


def helps(settings, advice, seed, root, before):
    """Whether the mended run is clearly better, and the two scores."""
    run, _ = train(f"{settings} {advice}", seed, root)
    if not (before / "checkpoints/best.safetensors").exists():
        before = "random"
    result = rlrun.evaluate(run, episodes=30, against={"before": before})
    lead = result.against["before"]
    is_better = (lead["difference"] if lead["low"] is None else lead["low"]) > 0
    return is_better, f"{lead['mean_reward']:.4g} to {result.mean_reward:.4g}"


def on_broken(table, seeds, root):
    named, helped = [], []
    for name, (settings, causes) in table.items():
        for seed in seeds:
            try:
                run, manifest = train(settings, seed, root)
            except Refused as error:
                print(f"not counted: {name}. {error}")
                break
            findings = {each["code"]: each["message"] for each in manifest["findings"]}
            found = [findings[code] for code in causes if code in findings]
            named.append(bool(found))
            line = f"{'named ' if found else 'MISSED'} {name}, seed {seed}: {', '.join(findings)}"
            if advice := found and ADVICE.search(found[0]):
                is_better, scores = helps(settings, advice[1], seed, root, run)
                helped.append(is_better)
                line += f"; {advice[1]} {'helps' if is_better else 'DOES NOT HELP'}, {scores}"
            print(line, flush=True)
    print(
        f"Named in {sum(named)} of {len(named)}. The key helped in {sum(helped)} of {len(helped)}."
    )


def on_presets(names, seeds, root):
    for name in names:
        algo, _, env = name.partition("/")
        for seed in seeds:
            _, manifest = train(
                f"algo={algo} {ENVS.get(name) or ENVS.get(env, f'env={env}')} preset={name}",
                seed,
                root,
            )
            score = (manifest["test"] or {}).get("mean_reward", manifest["best_mean_reward"])
            print(f"{name}, seed {seed}: {score:.4g} in {manifest['wall_seconds']:.0f} s")
            for finding in manifest["findings"]:
                print(f"    {finding['code']}: {finding['message']}")
            for warning in manifest["warnings"]:
                print(f"    on the way: {warning}")
            sys.stdout.flush()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("kind", choices=["broken", "held-out", "presets"])
    parser.add_argument("names", nargs="*", help="parts of names; default: all")
    parser.add_argument("--seeds", type=int, nargs="+", default=[0])
    options = parser.parse_args()
    presets = sorted(str(file.relative_to(PRESETS))[:-5] for file in PRESETS.glob("*/**/*.yaml"))
    table = {"broken": BROKEN | APPLIED, "held-out": HELD_OUT, "presets": dict.fromkeys(presets)}[
        options.kind
    ]
    table = {k: v for k, v in table.items() if any(part in k for part in options.names or [""])}
    with tempfile.TemporaryDirectory() as root:
        (on_presets if options.kind == "presets" else on_broken)(table, options.seeds, root)


if __name__ == "__main__":
    main()
