"""The compiled loop that acts in N copies of a compiled env, and fills the buffer."""

from typing import NamedTuple

from rlrun.backends.fast.runtime.jit import F64, I64, Bool, F64x2, I64x2, I64x3, kernel, unchecked
from rlrun.backends.fast.runtime.tape import run_table


class Loop(NamedTuple):
    """The tables of `StepTapes` and of `CompiledEnvs`, with the arrays that steer them."""

    acting: I64x2
    remembering: I64x2
    exploring: I64x2
    storing: I64x2
    n_random: I64
    draw: I64
    slot: I64
    slots: int  # in the buffer
    decoding: I64x2
    stepping: I64x3  # a table for each env
    restarting: I64x3
    fault: I64
    ended: Bool
    totals: F64x2  # of the episode tracker
    blank: F64
    finished: F64x2  # gets the totals of each episode that ends


@unchecked
@kernel
def collect(loop: Loop, time: int, vector_steps: int, until_episode: bool) -> tuple[int, int, int]:
    """Takes steps that lie within one block of draws. Returns how many it took, the episodes
    finished, and the env that has a fault, or else -1."""
    n_envs, n_episodes = len(loop.ended), 0
    for taken in range(vector_steps):
        loop.draw[0] = draw = (time + taken) % len(loop.n_random)
        loop.slot[0] = (time + taken) % loop.slots
        run_table(loop.acting if loop.n_random[draw] < n_envs else loop.remembering)
        if loop.n_random[draw]:
            run_table(loop.exploring)
        run_table(loop.decoding)
        for env in range(n_envs):
            run_table(loop.stepping[env])
            if loop.ended[env] and not loop.fault[0]:
                for place in range(len(loop.blank)):
                    loop.finished[n_episodes, place] = loop.totals[env, place]
                    loop.totals[env, place] = loop.blank[place]
                n_episodes += 1
                run_table(loop.restarting[env])
            if loop.fault[0]:
                return taken, n_episodes, env
        run_table(loop.storing)
        if until_episode and n_episodes:
            return taken + 1, n_episodes, -1
    return vector_steps, n_episodes, -1
