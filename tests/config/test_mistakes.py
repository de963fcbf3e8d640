"""A mistake exits 2 with its cause and its fix, before any directory is made."""

import pytest

from tests.support import tiny

MISTAKES = {
    "algo.gamma=9.9": "algo.gamma must be a finite number that is at least 0 and at most 1",
    "algo.lr=nan": "algo.lr must be a finite number",
    "algo.lr=0": "above 0",
    "total_steps=-1": "total_steps must be a whole number that is at least 1",
    "total_steps=1.5": "whole number",
    "total_steps=100,000": "without commas",
    "seed=true": "seed must be a whole number",
    "algo.double=2": "true or false",
    "algo.hidden=64": "a list",
    "algo.hidden=[64,0]": "at least 1",
    "algo.hidden=[64": "brackets",
    "algo.activation=rleu": "Did you mean relu?",
    "algo.learning_rate=0.1": "Did you mean algo.lr?",
    "algo.gama=0.9": "Did you mean algo.gamma?",
    "algo.lr_schedule=exponential": "algo.lr_final",
    "preset=none algo.lr_final=1e-5": "algo.lr_schedule",
    "algo=redq": "The nearest is algo=sac",
    "algo=QR-DQN": "The nearest is algo=qr_dqn",
    "lr=0.1": "Did you mean algo.lr?",
    "+stepz=1": "Did you mean total_steps?",
    "normalize.ob=true": "Did you mean normalize.obs?",
    "normalize=true": "Set normalize.obs=true normalize.reward=true.",
    "algo.lr=lin_1e-3": "Set algo.lr=1e-3 algo.lr_schedule=linear.",
    "algo=sac algo.ent_coef=auto_0.1": "algo.ent_coef_init=0.1.",
    "algo.gradient_steps=-1": "set it to algo.train_freq",
    "algo=dqn algo.name=PPO": "would train DQN and call it ppo. Use algo=ppo.",
    "algo={name:sac}": "would train DQN and call it sac",
    "algo.name=pop": "Unknown algo 'pop'",
    "mine.yaml": "Did you mean experiment=mine.yaml?",
    "env=Cartpole-v1": "Did you mean CartPole-v1?",
    "env=Taxi-v3": "Did you mean Taxi-v4?",
    "env=CartPole": "Did you mean CartPole-v1?",
    "env=123": "Unknown env '123'",
    "env=": "needs a value",
    "env=nowhere:Env": "No module named 'nowhere'",
    "env=./gone.py:Env": "No file",
    tiny("Countr"): "Did you mean Counter?",
    tiny("Faulty"): "env.kwargs.fault",
    "env.kwargs.suton_barto_reward=true": "Did you mean env.kwargs.sutton_barto_reward?",
    "env=FrozenLake-v1 env.kwargs.map_name=5x5": "Cannot make FrozenLake-v1",
    "algo=dqn env=Pendulum-v1": "do: a2c, crossq, ddpg, pg, ppo, recurrent_ppo, sac, td3, tqc.",
    "algo=td3": "needs Box actions, and these are Discrete. These would do: a2c, dqn, lin",
    "algo=td3 env.kwargs.does=open " + tiny("Strict"): "dimension 1 has an infinite one",
    "algo=dqn env.kwargs.does=dict " + tiny("Strict"): "these are Dict. These would do: a2c",
    "algo=maskable_ppo": "needs an action mask",
    "env.mask=legal": "has none of legal()",
    "env.mask=wrong:legal": "must start with method:",
    "env.workers=2": "Set n_envs=2",
    "env.wrappers=[gymnasium.wrappers.TimeLimt]": "TimeLim",
    "algo=ppo callbacks.epsilon.final=0.1": "does not explore by epsilon",
    "algo=ppo preset=none algo.clip_range_final=0.1": "algo.clip_range_schedule",
    "algo=ppo algo.n_steps=1e13": "Lower algo.n_steps",
    "algo=sac algo.ent_coef=atuo": "auto, or a finite number",
    "env=FrozenLake-v1 env.kwargs.is_slippery=no": "true or false",
    "algo=sac env=Pendulum-v1 env.kwargs.g=abc": "env.kwargs.g must be a finite number",
    "env.wrappers=[gymnasium.wrappers.GrayscaleObservation]": "Cannot wrap CartPole-v1",
    "env.wrappers=[gymnasium.wrappers.NormalizeObservation]": "set normalize.obs=true",
    "callbacks.epsilon={schedule:constant,final:0.1}": "callbacks.epsilon.start",
    "experiment=gone.yaml": "no YAML file gone.yaml",
    "algo=linucb algo.l2=0": "algo.l2 must be a finite number that is above 0",
    "algo=lints normalize.obs=true": "fixed scale",
    "algo=linucb env=Pendulum-v1": "needs Discrete actions",
    "algo=linucb env=bandit-wheel env.kwargs.delta=2": "env.kwargs.delta",
    "algo=linucb env=table": "env.kwargs.path",
    "algo=linucb env=table env.kwargs.path=a.csv": "env.kwargs.label=COLUMN",
    "algo=linucb env=table env.kwargs={path:a.csv,label:x}": "a.csv: ",
    "env=table env.kwargs.held_out=true": "rows kept for evaluation",
    "check algo.gamma=2": "algo.gamma",
    "algo=dqnn": "Did you mean algo=dqn?",
    "logger=cvs": "Did you mean logger=csv?",
    "preset=dqn/Cartpole": "Did you mean dqn/CartPole-v1?",
    "experiment=dqn-smal": "Did you mean experiment=dqn-small?",
    "backend=fats": "Did you mean fast?",
    "device=gpu": "auto, cpu, cuda or cuda:N",
    "device=cuda:99": "device=cpu",
    "callbacks.evl.every=5": "Did you mean callbacks.eval?",
    "callbacks.eval.evry=5": "Did you mean callbacks.eval.every?",
    "callbacks.eval.episodes=0": "at least 1",
    "callbacks.epsilon.final=2": "at most 1",
    "callbacks.epsilon={schedule:exponential,final:0}": "callbacks.epsilon.final",
    "callbacks.stop_on_time=true": "callbacks.stop_on_time.seconds",
    "callbacks.mine._target_=collections.Counter": "must subclass rlrun.Callback",
    "callbacks=none callbacks.stop_on_reward=true": "needs evaluations",
    tiny("Counter") + " callbacks=until_solved": "no reward threshold",
    "~callbacks.nothing": "does not exist",
    "algo.buffer_size=1e14": "Lower algo.buffer_size, which takes 4.7 PB",
    "algo.batch_size=1e13": "Lower algo.batch_size",
    "n_envs=1e9": "at most 1,048,576",
    "name=${nowhere}": "nowhere",
    "name=" + "x" * 300: "between 1 and 200",
    f"root={__file__}/runs": "Choose another root",
    "seed=0,1": "rlrun -m",
    "-m seed=range(0,1000000000)": "between 1 and 10,000 jobs",
    "-m algo.lr=interval(0.1,1)": "needs hydra/sweeper=optuna",
    "-m root=a,b": "A sweep has one root",
    "-m hydra.sweep.dir=x": "root= says where",
    "-m search=ppo": "Add hydra/sweeper=optuna",
    "-m env=CartPole-v1,Pendulum-v1 algo=ppo callbacks=until_solved": "In the job env=Pendulum-v1",
    "hydra/launcher=joblib": "Add -m",
    "algo.hidden=[1e6,1e6]": "at most 65,536",
    "algo.hidden=[6e4,6e4,6e4,6e4,6e4,6e4,6e4]": "Lower algo.hidden",
    "-m seed=0,-1": "In the job seed=-1",
    "-m algo=dqn env=CartPole-v1,Pendulum-v1": "In the job env=",
    "--config-dir nowhere": "does not exist",
    "--multirn": "Did you mean --multirun?",
    "evl runs": "Did you mean `rlrun eval`?",
    "seed=1 stray": "key=value",
    "eval nowhere": "not a run directory",
    "eval . --episodes 0": "--episodes must be",
}


@pytest.mark.sampled
@pytest.mark.parametrize("command", MISTAKES, ids=lambda command: command[:50])
def test_mistake(cli, tmp_path, command):
    code, _, err = cli(*command.split())
    assert code == 2
    message = err[err.index("Error: ") :]
    assert MISTAKES[command] in message and message.count("\n") == 1
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        (b"algo:\n\tlr: 1", "line 2"),
        (b"seed: 1\nseed: 2", "duplicate key seed"),
        (b"- seed", "not a list"),
        (b"name: \xe9t\xe9", "UTF-8"),
        (b"seed: !!python/object/apply:os.getpid []", "Cannot read"),
        (b"total_step: 5", "Did you mean total_steps?"),
        (b"algo: dqnn", "Did you mean algo=dqn?"),
        (b"algo: {name: dqnn}", "Did you mean algo=dqn?"),
        (b"algo: ppo\nalgo: {lr: 1}", "in one place, as in `algo: {name: ppo"),
        (b"algo: ppo\nalgo.lr: 1", "algo.lr must be nested"),
        (b"defaults: [{algo: ppo}]", "write `algo: ppo` outside"),
        (b"", "is empty"),
        (b"algo:\n  lr:\xc2\xa01\n  gamma: 1", "no-break spaces"),
        (b"preset: nowhere", "Unknown preset"),
    ],
)
def test_mistake_in_a_file(cli, tmp_path, content, expected):
    (tmp_path / "mine.yaml").write_bytes(content)
    code, _, err = cli("experiment=mine.yaml")
    assert code == 2 and expected in err and err.count("\n") == 1
    assert "write experiment=mine.yaml" in cli("experiment=mine")[2]


def doubling(first, line):
    return first + "".join(line.format(n=n, m=n - 1) for n in range(1, 60))


@pytest.mark.ci
@pytest.mark.parametrize(
    "content",
    [
        doubling("a0: &a0 [x]\n", "a{n}: &a{n} [*a{m}, *a{m}]\n"),
        doubling("a0: x\n", "a{n}: ${{a{m}}}${{.a{m}}}\n"),
        "a: &a [*a]",
        "a: " + "[" * 5000 + "]" * 5000,
        "defaults: [mine]",
    ],
    ids=["aliases", "interpolations", "cycle", "depth", "defaults"],
)
def test_yaml_that_expands_without_end_is_refused(cli, tmp_path, content):
    (tmp_path / "experiment").mkdir()
    (tmp_path / "experiment/mine.yaml").write_text(content)
    code, _, err = cli("--config-dir", ".", "experiment=mine")
    assert code == 2 and err.count("\n") == 1
    assert any(cause in err for cause in ("expands to over", "too deeply", "without end"))
