"""One seat of a PettingZoo game, as a Gymnasium env."""

import copy
import functools
import inspect
import zlib
from collections import defaultdict
from statistics import fmean
from typing import Any, NamedTuple

import gymnasium as gym
import numpy as np

from rlrun.core.state import State, checksum
from rlrun.envs.episodes import GameResult
from rlrun.envs.games.agents import Agents
from rlrun.envs.games.opponents import (
    InOwnTerms,
    Opponents,
    OwnPlayer,
    find_fixed,
    find_opponents,
    names_a_function,
)
from rlrun.envs.interface import Adapter
from rlrun.envs.recipe import Recipe
from rlrun.errors import RunError
from rlrun.policy import Player, Policy
from rlrun.spaces.masks import MaskSource, check_mask, find_mask
from rlrun.spaces.observations import Obs
from rlrun.spaces.structured import describe_actions

_BOOKS = ("_cumulative_rewards", "terminations", "truncations", "infos")  # that `last` reads
_WRAPPERS = "pettingzoo.utils.wrappers."
_MOST_MOVES = 100_000  # of the others, between two of the learner's
_MOST_GAMES = 10  # in a row that end before the learner's first move; then it takes the next seat


class EndedEarly(Exception):
    """A game was over before the learner's first move. Its argument is the learner's reward."""


class _Turn(NamedTuple):
    """What PettingZoo's `last` gives. The reward is all that came since the agent's last move."""

    observation: Any
    reward: Any
    terminated: bool
    truncated: bool
    info: dict[str, Any]


class SeatEnv(Adapter):
    """A step is the learner's move and all replies to it, so its reward and its successor are
    those that the learner's next turn shows. Each reset moves the learner to the next seat.

    `game` is an AEC env, which may stand for a parallel one. If that `is_team`, all its agents
    learn and are on one side, so nobody wins or loses.
    """

    teammates: Opponents | None = None  # who plays the learner's side; None: opponent 0 does

    reports_early_ends = False  # training has no use for such a game, but a score must count it

    def __init__(self, game: Any, recipe: Recipe, is_parallel: bool) -> None:
        self.game, self.is_parallel = game, is_parallel
        self._agents = agents = Agents(game, recipe, is_parallel)
        self.is_team = is_parallel and not (agents.are_opposed or recipe.fixed)
        self.observation_space, self.action_space = agents.observation_space, agents.action_space
        self.metadata = dict(getattr(game, "metadata", {}))
        self.render_mode = getattr(game, "render_mode", None)
        self._actions = describe_actions(self.action_space)
        self._mask_setting = recipe.mask
        self.opponents = find_opponents(recipe.opponent, self, self._actions)
        if agents.is_cast and names_a_function(recipe.opponent):
            self.opponents = InOwnTerms(self.opponents)
        self._fixed = {
            role: find_fixed(who, self, role, agents.own_actions[role])
            for role, who in recipe.fixed.items()
        }
        # A resume compares all attributes.
        self.opponent_checksum = sum(o.fingerprint for o in (self.opponents, *self._fixed.values()))
        self._n_games = 0
        self._players: list[Any] = []  # one for each seat
        self._is_open = False  # whether the learner's move of the next step is made already
        self._asked: _Turn | None = None  # the turn after that move, if it awaits a `reply`
        self.reply: Any = None

    @property
    def n_agents(self) -> int:
        return len(self._agents.names)

    @property
    def agents(self) -> Agents:
        return self._agents

    @property
    def totals(self) -> dict[Any, float]:
        """Each agent's reward in this game so far."""
        return self._totals

    @property
    def role(self) -> str | None:
        """The learner's in this game, if there are several."""
        roles = self._agents.roles
        return roles[self._seat] if len({*roles.values()}) > 1 else None

    @property
    def result(self) -> GameResult | None:
        """By the seats' total rewards. A game that has not ended is a draw."""
        if not self._agents.are_opposed:
            return None
        own, side = self._totals[self._seat], self._agents.sides[self._seat]
        others = [self._totals[name] for name, its in self._agents.sides.items() if its != side]
        lead, margin = (0, 0) if self._living else (own - max(others), own - fmean(others))
        fingerprint = zlib.crc32(repr([self._seat, self._moves, own, others]).encode())
        return GameResult(str(self._seat), int(np.sign(lead)), float(margin), fingerprint, side)

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, dict[str, Any]]:
        super().reset(seed=seed)
        for attempt in range(_MOST_GAMES * self.n_agents):
            self._n_games += attempt % _MOST_GAMES == 0
            picks = [self.opponents.pick(self.np_random) for _ in self._agents.names]
            self._begin(int(self.np_random.integers(2**31)), picks)
            turn = self._play_until_my_turn()
            if turn and not (turn.terminated or turn.truncated):
                self._early_reward = float(turn.reward)
                return turn.observation, turn.info
            if self.reports_early_ends and not self.is_team:
                if turn:
                    self._play_out()
                raise EndedEarly(self._totals[self._seat])
        raise RunError("its games end before any agent can move")

    def open_step(self, action: Any) -> tuple[Policy, Obs, np.ndarray | None] | None:
        """Makes the move of the next `step` ahead of it. If a policy that can be asked in a batch
        is to answer, it returns that with what it sees, and `reply` must then be set."""
        self._move(self._agents.sent(self._seat, action))
        self._is_open = True
        if not self._living or self._mover == self._seat or self._actions.has_reals:
            return None
        player = self._players[self._agents.index(self._mover)]
        if not isinstance(player, Player) or (policy := player._policy).memory_size:
            return None
        self._asked = turn = self._turn()
        if turn.terminated or turn.truncated:
            return None
        layout = policy.spaces.observations
        frame = layout.widened(layout.acting.encode(turn.observation))
        return policy, player._stacked(frame), self._mask_of(turn)

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        if not self._is_open:
            self._move(self._agents.sent(self._seat, action))
        self._is_open = False
        if (turn := self._play_until_my_turn()) is None:
            raise RunError(
                f"{self._seat} left the game without a last turn. An agent that is done must stay "
                "in `agents` until it has been selected and has stepped with None"
            )
        reward, self._early_reward = turn.reward + self._early_reward, 0.0
        if turn.terminated or turn.truncated:
            turn = copy.deepcopy(turn)
            self._play_out()
        return turn.observation, reward, turn.terminated, turn.truncated, turn.info

    def set_opponents(self, opponents: Opponents) -> None:
        """They also take over the game that is under way."""
        self.opponents = opponents
        self._seat_players()

    def render(self) -> Any:
        return self.game.render()

    def inner_layers(self) -> list[Any]:
        return [self.game, self.game.unwrapped]

    def close(self) -> None:
        self.game.close()

    def has_wrapper_attr(self, name: str) -> bool:
        return hasattr(self, name) or hasattr(self.game, name)

    def get_wrapper_attr(self, name: str) -> Any:
        """A method that takes an agent, such as one for masks, gets the agent that is to move."""
        found = getattr(self if hasattr(self, name) else self.game, name)
        if inspect.ismethod(found) and "agent" in inspect.signature(found).parameters:
            return functools.partial(found, agent=self.game.agent_selection)
        return found

    def state_dict(self) -> State:
        """The game is known by its seed and its moves. Its opponents may have changed since."""
        return {
            "n_games": self._n_games,
            "seed": self._seed,
            "picks": self._picks,
            "moves": self._moves[: len(self._moves) - self._is_open],
            "players": [player.state_dict() for player in self._players],
            "early_reward": self._early_reward,
            "position": checksum({"seen": self._turn().observation}),
        }

    def load_state_dict(self, state: State) -> None:
        self._n_games = state["n_games"]
        self._begin(state["seed"], state["picks"])
        for move in state["moves"]:
            self._totals[self.game.agent_selection] += self._turn().reward
            self._move(move)
        self._totals[self._seat] += self._turn().reward
        self._early_reward = state["early_reward"]
        for player, its_state in zip(self._players, state["players"], strict=True):
            player.load_state_dict(its_state)

    def _begin(self, seed: int, picks: list[int]) -> None:
        names = self._agents.learners
        self._seat = names[(self._n_games - 1) % len(names)]
        self._seed, self._picks = seed, picks
        self._seat_players()
        self._moves: list[Any] = []
        self._totals: dict[Any, float] = defaultdict(float)
        self._is_open, self._asked, self.reply = False, None, None
        self.game.reset(seed=seed)
        self._look()
        first = self._turn()
        self._mask: MaskSource | None = find_mask(
            self._mask_setting, self, first.observation, first.info
        )

    def _seat_players(self) -> None:
        agents, self._players = self._agents, []
        for name, pick in zip(agents.names, self._picks, strict=True):
            who = self.opponents
            if agents.roles[name] in self._fixed:
                who = self._fixed[agents.roles[name]]
            elif agents.sides[name] == agents.sides[self._seat] and (
                self.is_team or name != self._seat
            ):
                who, pick = self.teammates or who, 0
            self._players.append(who.start(pick))

    def _play_out(self) -> None:
        """The learner is done, and the game goes on until all results are known."""
        self._move(None)
        if self._play_until_my_turn():
            raise RunError(f"{self._seat} is done, but step(None) did not remove it")

    def _play_until_my_turn(self) -> _Turn | None:
        """None if the game ends first."""
        for _ in range(_MOST_MOVES):
            if not self._living:
                return None
            name, turn, self._asked = self._mover, self._asked or self._turn(), None
            self._totals[name] += turn.reward
            if name == self._seat:
                return turn
            is_done = turn.terminated or turn.truncated
            self._move(None if is_done else self._reply(name, turn))
            if is_done and name in self._living:
                raise RunError(f"{name} is done, but step(None) did not remove it")
        raise RunError(f"the others made {_MOST_MOVES:,} moves, and {self._seat} never got a turn")

    def _mask_of(self, turn: _Turn) -> np.ndarray | None:
        if not self._mask:
            return None
        return check_mask(self._mask.read(self, turn.observation, turn.info), self._actions)

    def _reply(self, name: Any, turn: _Turn) -> Any:
        if (action := self.reply) is not None:
            self.reply = None
            return self._agents.sent(name, action)
        agents, seen, player = (
            self._agents,
            turn.observation,
            self._players[self._agents.index(name)],
        )
        is_ally = self.teammates and agents.sides[name] == agents.sides[self._seat]
        is_greedy = (
            self.teammates if is_ally and self.teammates else self.opponents
        ).is_deterministic
        if isinstance(player, OwnPlayer):
            action = player.inner.act(seen.own, mask := seen.mask, False)
        else:
            action = agents.sent(name, player.act(seen, mask := self._mask_of(turn), is_greedy))
            mask = seen.mask if agents.is_cast else mask
        if isinstance(space := agents.own_action_spaces[agents.roles[name]], gym.spaces.Discrete):
            is_whole = isinstance(action, int | np.integer) and 0 <= action - space.start < space.n
            if not is_whole or (mask is not None and not mask[action - space.start]):
                raise RunError(f"the opponent chose {action!r}, which is not a legal action")
        return action

    def _turn(self) -> _Turn:
        if (name := self._mover) not in self._living:
            raise RunError(f"its agent_selection is {name!r}, which is not among its `agents`")
        try:
            observation, *rest = self.game.last()
        except (KeyError, AttributeError) as error:
            if error.args[:1] != (name,) and getattr(error, "name", None) not in _BOOKS:
                raise
            raise RunError(
                f"it must keep an entry for {name} in each of {', '.join(_BOOKS)}"
            ) from None
        return _Turn(self._agents.shown(name, observation, rest[3], not any(rest[1:3])), *rest)

    def _move(self, action: Any) -> None:
        self._moves.append(
            action.item() if isinstance(action, np.generic) else copy.deepcopy(action)
        )
        self.game.step(action)
        self._look()

    def _look(self) -> None:
        """Once for each move, and past PettingZoo's wrappers, through which a read is slow."""
        game = self.game
        while type(game).__module__.startswith(_WRAPPERS) and "agent_selection" not in vars(game):
            game = game.env
        self._living, self._mover = [*game.agents], getattr(game, "agent_selection", None)
