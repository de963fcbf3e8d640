import os
import select
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.processes import windows_lacks


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("rlrun co", ["compare "]),
        ("rlrun -m alg", ["algo.", "algo="]),
        ("rlrun algo=lin", ["lints ", "linucb "]),
        ("rlrun algo=ppo algo.n_e", ["algo.n_epochs="]),
        ("rlrun check env=Acro", ["Acrobot-v1 "]),
        ("rlrun experiment=e.yaml algo.n_e", ["algo.n_epochs="]),
        ("rlrun callbacks.stop_on_t", ["callbacks.stop_on_time."]),
        ("rlrun -m hydra/sweeper=s", []),
        ("rlrun algo=nope algo.l", []),
        ("rlrun eval r", []),
    ],
)
def test_tab_completion(cli, monkeypatch, line, expected):
    Path("e.yaml").write_text("{algo: ppo, env: 'never_run.py:Env'}")
    monkeypatch.setenv("COMP_LINE", line)
    assert cli("-sc", "query=bash", "rlrun", "word", "before") == (
        0,
        "".join(f"{each}\n" for each in expected),
        "",
    )


@pytest.mark.ci
@pytest.mark.parametrize("command", ["bash --norc -i", "zsh -f -i"])
@windows_lacks("pseudo-terminals")
def test_tab_in_a_real_shell(command):
    name, *_ = arguments = command.split()
    if not (shutil.which(name) and shutil.which("setsid")):
        pytest.skip(f"needs {name} and setsid")
    terminal, side = os.openpty()
    variables = {"PATH": f"{Path(sys.executable).parent}:/usr/bin:/bin", "HOME": str(Path.cwd())}
    shell = subprocess.Popen(
        ["setsid", "--ctty", *arguments], stdin=side, stdout=side, stderr=side, env=variables
    )

    def type_and_await(keys, wanted):
        os.write(terminal, keys.encode())
        seen = b""
        while wanted.encode() not in seen:
            assert select.select([terminal], [], [], 60)[0], seen
            seen += os.read(terminal, 4096)

    try:
        type_and_await(f'eval "$(rlrun -sc install={name})"; PS1=ready$((1+1))\n', "ready2")
        type_and_await("rlrun algo=ma\t", "skable_ppo")
        type_and_await("algo.n_e\t", "pochs=")
    finally:
        shell.kill()
        shell.wait()
        os.close(terminal)
        os.close(side)
