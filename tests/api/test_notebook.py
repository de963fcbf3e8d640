"""rlrun in a real Jupyter kernel."""

import os
import re
from contextlib import contextmanager
from pathlib import Path

import pytest

from tests.support import assert_same_run, manifest, needs

pytestmark = [pytest.mark.ci, needs("ipykernel"), needs("jupyter_client"), needs("pandas")]

DEFINITIONS = """
import gymnasium as gym, numpy as np, pandas as pd, rlrun

FEE = 0.25
resets = {"count": 0}

class Market(gym.Env):
    def __init__(self, frame):
        self.prices = frame["close"].to_numpy(np.float32)
        self.observation_space = gym.spaces.Box(-np.inf, np.inf, (1,))
        self.action_space = gym.spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        resets["count"] += 1
        self.t = 0
        return self.prices[:1], {}

    def step(self, action):
        self.t += 1
        gain = action * (self.prices[self.t] - self.prices[self.t - 1] - FEE)
        observation = self.prices[self.t : self.t + 1] + resets["count"] % 3
        return observation, gain, False, self.t == len(self.prices) - 1, {}

frame = pd.DataFrame({"close": np.sin(np.arange(50))})
config = rlrun.Config("a2c").environment(Market, kwargs={"frame": frame}, workers=1)
config = config.set(name="x", total_steps=20_000, log_every=500, callbacks="none")
"""


@contextmanager
def kernel():
    from jupyter_client.manager import KernelManager

    line = {"ip": "127.0.0.1"} if os.name == "nt" else {"transport": "ipc", "ip": "kernel"}
    manager = KernelManager(connection_file="kernel.json", **line)
    manager.start_kernel()
    client = manager.client()
    client.start_channels()
    client.wait_for_ready(60)

    def run(code, interrupt_at=None):
        """Returns the cell's reply, and all that it displayed."""
        shown, pending = [], [interrupt_at] if interrupt_at else []

        def note(message):
            if data := message["content"].get("data"):
                shown.append((message["msg_type"], data))
                done = re.search(r'value="(\d+)"', data.get("text/html", ""))
                if pending and done and int(done[1]) >= pending[0]:
                    pending.clear()
                    manager.interrupt_kernel()

        return client.execute_interactive(code, output_hook=note, timeout=200)["content"], shown

    try:
        assert run(DEFINITIONS)[0]["status"] == "ok"
        yield run
    finally:
        client.stop_channels()
        manager.shutdown_kernel()


def test_the_bar_renders_an_interrupt_saves_and_a_new_kernel_resumes_exactly():
    with kernel() as run:
        reply, shown = run("whole = config.build(); whole.learn();")
        assert reply["status"] == "ok", reply
        kinds = [kind for kind, _ in shown]
        assert kinds[0] == "display_data" and set(kinds[1:]) == {"update_display_data"}
        assert '<progress value="20000" max="20000">' in shown[-1][1]["text/html"]

        reply, _ = run("resets['count'] = 0; config.build().learn()", interrupt_at=500)
        facts = manifest("runs/x_2")
        assert reply["ename"] == "KeyboardInterrupt" and facts["status"] == "interrupted"
        assert 500 <= facts["checkpoint_step"] == facts["step"] < 20_000

    with kernel() as run:
        reply, _ = run("rlrun.evaluate('runs/x_2')")
        assert "a DataFrame that only its own process had" in reply["evalue"]
        reply, _ = run("rlrun.resume('runs/x_2', kwargs={'frame': frame}).learn()")
        assert reply["status"] == "ok", reply
        _, shown = run("rlrun.evaluate('runs/x_2', kwargs={'frame': frame[:9]}).lengths.tolist()")
        assert shown[-1][1]["text/plain"] == str([8] * 10)
    assert_same_run("runs/x_1", Path("runs/x_2"))
    assert manifest("runs/x_2")["exact"] is True
