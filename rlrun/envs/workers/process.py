"""The program of an env worker: it steps its share of the envs, as the trainer asks."""

import contextlib
import os
import signal
import sys
import traceback
from multiprocessing.connection import Connection

import numpy as np

from rlrun.core.state import State
from rlrun.envs.batch import Step
from rlrun.envs.goals import GoalMethods
from rlrun.envs.local.envs import LocalEnvs
from rlrun.envs.workers.channel import bytes_of, receive, send, send_raw
from rlrun.envs.workers.parcel import pack, unpack, unpack_ingredients
from rlrun.errors import ConfigError, RunError
from rlrun.system.children import when_untied
from rlrun.system.faults import reporting_faults
from rlrun.system.process import close_in_forks, handling_signals, hiding_arguments
from rlrun.usercode.sandbox import lingering


def _serve(connection: Connection) -> None:
    order = receive(connection)
    unpack_ingredients(order["ingredients"])
    spaces = (copies := unpack(order["copies"])).spaces
    with contextlib.closing(LocalEnvs(copies, order["indices"])) as envs:
        actions = np.zeros((len(envs.members), spaces.actions.size), spaces.actions.exact_type)
        memory = bytes_of([actions])
        send_raw(connection, envs.view.arrays(), {})
        while True:
            try:
                order = receive(connection, memory)
            except (EOFError, ConnectionError):  # the trainer is done
                return
            if "method" in order:
                _answer_method(connection, envs, order)
            elif "judge" in order:  # for each batch of hindsight replay, so it is not pickled
                results = envs.judge(GoalMethods(*order["judge"]), *order["arguments"])
                send(connection, {"results": results})
            else:
                _answer_step(connection, envs, envs.step(actions))


def _answer_step(connection: Connection, envs: LocalEnvs, step: Step) -> None:
    note: State = {}
    if step.episodes:
        note["episodes"] = [episode.to_state() for episode in step.episodes]
    if step.valid is not None:
        note["valid"] = step.valid.tolist()
    if regrets := envs.regrets():
        note["regrets"] = regrets
    send_raw(connection, [*envs.view.arrays(), *step.arrays()], note)


def _answer_method(connection: Connection, envs: LocalEnvs, order: State) -> None:
    """The worker lives on after a failure, since a callback may expect one."""
    try:
        results = getattr(envs, order["method"])(*unpack(order["arguments"]))
        parcel = pack(results, f"The result of {order['about']}")
    except Exception as error:
        send(connection, _describe(error))
    else:
        send(connection, {"results": parcel, "view": envs.view.arrays(), "regrets": envs.regrets()})


def _describe(error: Exception) -> State:
    is_explained = isinstance(error, RunError | ConfigError)
    text = str(error) if is_explained else "".join(traceback.format_exception(error)).strip()
    return {"error": text, "is_config": isinstance(error, ConfigError)}


def main() -> None:
    close_in_forks(connection := Connection(int(sys.argv[1])))
    # Even if it hangs in the env, it ends with the trainer, and so does any simulator of its own.
    when_untied(lambda: os.killpg(0, signal.SIGKILL))
    try:
        # A scheduler signals every process of a job, and the trainer needs its envs to save them.
        with (
            handling_signals(lambda *_: None),
            hiding_arguments([]),
            reporting_faults(owns_process=True),
            lingering(),
        ):
            _serve(connection)
    except Exception as error:
        with contextlib.suppress(OSError):
            send(connection, _describe(error))


if __name__ == "__main__":
    main()
