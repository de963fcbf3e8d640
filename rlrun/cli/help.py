"""The text of `rlrun --help`."""

import textwrap

from rlrun.config.compose import Composer
from rlrun.config.files import GROUPS
from rlrun.config.sources import BUILT_IN

_TEMPLATE = """\
rlrun trains reinforcement-learning agents from a config.

Examples:
  rlrun algo=dqn env=CartPole-v1                  train; a bare `rlrun` does the same
  rlrun algo=ppo env=Acrobot-v1 total_steps=1e5 algo.lr=3e-4 logger=csv
  rlrun env=./my_env.py:MyEnv env.kwargs.size=5   train on your own env
  rlrun check algo=sac env=Pendulum-v1            try a set-up without training
  rlrun callbacks.stop_on_reward=true             stop once the env is solved
  rlrun -m algo=dqn,ppo seed=0,1,2                one run for each combination
  rlrun resume runs/dqn_CartPole-v1_1             go on after an interruption
  rlrun eval runs/dqn_CartPole-v1_1               score a run's best checkpoint
  rlrun eval RUN env.kwargs.split=test            or on another set-up of its env
  rlrun eval RUN --against rules.py:mine          or beside your rule, random, constant or a run
  rlrun report runs/dqn_CartPole-v1_1             one page: its verdict, findings and curves
  rlrun ls                                        list the runs
  rlrun compare runs                              statistics over seeds, curves and a report
  rlrun video runs/dqn_CartPole-v1_1              film the agent
  rlrun export runs/dqn_CartPole-v1_1             write its policy as ONNX
  rlrun record runs/dqn_CartPole-v1_1             write its episodes as a .npz file
  rlrun algo=bc env=CartPole-v1 data=FILE.npz     learn from such a file
  rlrun import model.zip env=CartPole-v1          make a run of a Stable-Baselines3 model
  rlrun import ppo.yml env=CartPole-v1            or an experiment of the Zoo's settings

Groups, chosen with group=choice:
{groups}

Common keys (--cfg job shows them all):
  seed  total_steps  n_envs  backend  device  threads  root  name
  algo.lr  algo.hidden  algo.gamma  normalize.obs  normalize.reward
  callbacks.eval.every  callbacks.eval.episodes  callbacks.epsilon.decay_steps

Options:
  -m, --multirun         sweep over comma-separated values
  -c, --cfg job          print the checked config, and train nothing
  -p, --package KEY      with --cfg, print only this section
  -cd, --config-dir DIR  add your own groups; they win over built-in ones
  -cn, --config-name N   start from DIR/N.yaml instead of config.yaml
  -sc install=bash       tab completion: eval "$(rlrun -sc install=bash)"; or zsh
  --trust                run the code that someone else's run names
  --version
  -h, --help             each command has its own: rlrun eval --help

The manual begins at {manual}"""

_REMARKS = {
    "algo": "by default, one that suits the env",
    "env": "or any Gymnasium id, module:Id-v0, module:Class, file.py:Class",
    "preset": "by default <algo>/<env>, or else general, which means <algo>/general",
    "experiment": "or the path of a YAML file",
}


def help_text(composer: Composer) -> str:
    lines = []
    for group in GROUPS:
        text = "; ".join(filter(None, [", ".join(composer.choices(group)), _REMARKS.get(group)]))
        lines += textwrap.wrap(
            text,
            96,
            initial_indent=f"  {group:<12}",
            subsequent_indent=" " * 14,
            break_on_hyphens=False,
        )
    return _TEMPLATE.format(groups="\n".join(lines), manual=BUILT_IN.with_name("README.md"))
