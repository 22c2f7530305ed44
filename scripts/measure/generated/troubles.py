"""What can fool the choice of the best model, and a generated game that has it, as the trainer's `Games`."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from scripts.measure.generated.as_unity import BEHAVIOR, AsUnity, behavior_spec
from scripts.measure.generated.game import Game
from scripts.measure.generated.simulator import Simulator
from scripts.measure.generated.solver import optimum, random_value
from sparring.games.interface import GameStep
from sparring_envs import ActionTuple
from sparring_envs.records import Records, join_records

COMPANIES = ("alone", "alone", "rivals on one Team Id", "groups with one outcome")
_GROUP = 4


class Troubles(NamedTuple):
    """Times are shares of the game's budget."""

    company: str
    toll: float
    """What each episode is charged by the end, in gaps from random play to the optimum. It grows from 0."""
    collapse_at: float | None
    resumes_at: tuple[float, ...]

    def describe(self) -> str:
        words = [self.company, *["gets harder"] * bool(self.toll)]
        words += [f"collapse at {self.collapse_at:.2f}"] if self.collapse_at else []
        return ", ".join(words + [f"resume at {each:.2f}" for each in self.resumes_at])


def draw_troubles(seed: int) -> Troubles:
    random = np.random.default_rng([seed, 3])
    toll = random.uniform(1, 3) * (random.random() < 0.35)
    collapse_at = random.uniform(0.4, 0.98) if random.random() < 0.5 else None
    resumes_at = np.sort(random.uniform(0.05, 1, random.choice([0, 0, 1, 3])))
    return Troubles(str(random.choice(COMPANIES)), toll, collapse_at, tuple(resumes_at.tolist()))


def final_toll(game: Game, troubles: Troubles) -> float:
    return troubles.toll * (optimum(game) - random_value(game))


class Troubled(AsUnity):
    """Agents play at tables, where one that has finished waits for the others. Rivals each pay what the other earns."""

    def __init__(self, game: Game, troubles: Troubles) -> None:
        self._game, self._toll = game, final_toll(game, troubles)
        self._are_rivals, self._is_group = (troubles.company == each for each in COMPANIES[-2:])
        self._seats = 2 if self._are_rivals else _GROUP if self._is_group else 1
        tables = game.agents if self._are_rivals else max(game.agents // self._seats, 1)
        self._ids = np.arange(tables * self._seats, dtype=np.int32)
        self._simulator = Simulator(game, len(self._ids), np.random.default_rng([game.seed, 1]))
        self._names = np.array([f"{BEHAVIOR}?team=0", "Rival?team=0"])[self._ids % 2 * self._are_rivals]
        self._spec = behavior_spec(game)
        self.parameter_changes = self._exchanges = 0
        self.quits_at = np.inf
        self.reset()

    @property
    def progress(self) -> float:
        return self._exchanges * len(self._ids) / (1 + self._are_rivals) / self._game.budget

    @property
    def quit(self) -> bool:
        return self.progress >= self.quits_at

    def reset(self) -> None:
        self._returns, self._waiting = np.zeros(len(self._ids)), np.zeros(len(self._ids), bool)
        super().reset()

    def poll(self) -> list[GameStep]:
        fresh, self._fresh = self._fresh, False
        names = self._names[self._records.agent_id]
        records = {str(name): self._records.select(names == name) for name in np.unique(names)}
        return [GameStep(0, records, dict.fromkeys(records, self._spec), "4.0.0", {}, fresh)]

    def step(self, game: int, actions: Mapping[str, ActionTuple]) -> None:
        self._exchanges += 1
        by_name = np.argsort(np.argsort(self._names, kind="stable"))
        sent = [actions[name] for name in sorted(actions)]
        parts = (np.concatenate([getattr(each, kind) for each in sent])[by_name] for kind in ("continuous", "discrete"))
        reward, _, finished, interrupted = self._simulator.step(ActionTuple(*parts))
        reward = reward * ~self._waiting
        self._returns += reward
        self._waiting |= finished
        done = self._waiting.reshape(-1, self._seats).all(axis=1).repeat(self._seats)
        by_table = self._returns.reshape(-1, self._seats)
        last = done * (-self._toll * min(self.progress, 1) - self._are_rivals * by_table[:, ::-1].ravel())
        if self._is_group:
            shared = done * by_table.mean(axis=1).repeat(self._seats) + last
            self._records = self._decisions(0 * reward)._replace(group_reward=shared.astype("f"))
        else:
            self._records = self._decisions(reward + last)
        if done.any():
            going_on, is_cut = self._records, interrupted & (self._seats == 1)
            endings = going_on._replace(done=done, interrupted=is_cut).select(done)
            self._simulator.restart(self._ids[done])
            self._returns[done] = self._waiting[done] = 0
            self._records = join_records([endings, self._decisions(going_on.reward * ~done)])

    def _decisions(self, reward: np.ndarray) -> Records:
        return super()._decisions(reward)._replace(group_id=(1 + self._ids // _GROUP) * self._is_group)
