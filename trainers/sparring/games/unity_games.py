"""All of a run's Unity games, served from one queue. One that fails is restarted while the rest go on."""

import logging
import time
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from queue import Empty, SimpleQueue

from sparring.base.errors import SparringError
from sparring.games.interface import GameStep
from sparring.games.unity_game import UnityGame
from sparring.settings.parameters import Sampler
from sparring.settings.run import RunSettings
from sparring.stats.timers import Timers
from sparring_envs import ActionTuple, UnityCommunicatorStoppedException, UnityTimeOutException
from sparring_envs.connection import POLL_SECONDS, AnotherGameCalled, GameExited
from sparring_envs.system import usable_cores
from sparring_envs.wire.server import Call

logger = logging.getLogger(__name__)

_SECONDS_TO_QUIT_BEFORE_RESTART = 2


class UnityGames:
    """Serves a run's Unity games from one queue, and restarts those that fail.

    `on_stop` is called when Stop is pressed in the Editor, or it falls silent.
    """

    def __init__(
        self,
        settings: RunSettings,
        seed: int,
        indices: Sequence[int],
        log_folder: Path | None,
        timers: Timers,
        on_stop: Callable[[], None] | None,
    ) -> None:
        self._env = settings.env_settings
        self._timers = timers
        self._on_stop = on_stop
        self._inbox: SimpleQueue[Call] = SimpleQueue()
        # With two cores, one is the game's.
        self._png_threads = ThreadPoolExecutor(min(usable_cores() - 1, 8)) if usable_cores() > 2 else None
        self._parameters: Mapping[str, Sampler] = {}
        self._games: dict[int, UnityGame] = {}
        self._checked_at = time.monotonic()
        self._editor_silent = False
        self.quit = False
        self.parameter_changes = 0
        try:
            for index in indices:
                self._games[index] = UnityGame(index, settings, seed, log_folder, self._inbox, self._png_threads)
        except BaseException:
            self.close()
            raise
        if self._env.env_path is None:
            logger.info(
                "Listening on port %d. Start %s by pressing Play in the Unity Editor.",
                self._env.editor_port,
                "training" if on_stop else "the game",
            )

    def set_parameters(self, parameters: Mapping[str, Sampler]) -> None:
        """Sets the environment parameters.

        They reach each game with its next answer, and again whenever it is restarted.
        """
        self._parameters = parameters
        self.parameter_changes += 1
        for game in self._games.values():
            game.send_parameters(parameters)

    def reset(self) -> None:
        for game in self._games.values():
            game.needs_reset = True

    def states(self) -> dict[int, str]:
        return {index: "paused" if self._editor_silent else game.state for index, game in self._games.items()}

    def poll(self) -> list[GameStep]:
        try:
            calls = [self._inbox.get(timeout=POLL_SECONDS)]
        except Empty:
            calls = []
        self._timers.lap("waiting" if any(game.connection.specs for game in self._games.values()) else "starting")
        while not self._inbox.empty():
            calls.append(self._inbox.get())
        # A restarted game has a new server, so the old one's last call finds no owner.
        owners = {game.connection.server: game for game in self._games.values()}
        game_steps: dict[int, GameStep] = {}
        for call in calls:
            self._editor_silent = False
            if game := owners.get(call.server):
                game_steps.pop(game.index, None)  # Only an Editor that began again calls twice.
                if game_step := self._receive(game, call):
                    game_steps[game.index] = game_step
        if time.monotonic() - self._checked_at >= POLL_SECONDS and self._inbox.empty():
            self._checked_at = time.monotonic()
            for game in self._games.values():
                if game.index not in game_steps and not self.quit:
                    self._check(game)
        self._timers.lap("decoding")
        return list(game_steps.values())

    def step(self, game: int, actions: Mapping[str, ActionTuple]) -> None:
        self._games[game].connection.step(actions)

    def close(self) -> None:
        """Closes the games. All are asked to quit at once, and share one `timeout_wait` to do it."""
        for game in self._games.values():
            game.connection.server.say_goodbye()
        deadline = time.monotonic() + self._env.timeout_wait
        try:
            while self._games:
                last = max(self._games)
                self._games[last].connection.close(deadline - time.monotonic())
                del self._games[last]
        finally:
            for game in self._games.values():
                game.connection.close(0)
            if self._png_threads:
                self._png_threads.shutdown()

    def _receive(self, game: UnityGame, call: Call) -> GameStep | None:
        try:
            return game.receive(call, self._parameters)
        except AnotherGameCalled:
            if not game.is_editor:
                raise
            # The Editor crashed or reloaded its scripts, and so never said goodbye.
            game.restart()
            return game.receive(call, self._parameters)
        except UnityCommunicatorStoppedException:
            self._after_goodbye(game)
            return None

    def _after_goodbye(self, game: UnityGame) -> None:
        if game.is_editor and self._on_stop and self._env.max_lifetime_restarts != 0:
            game.restart()
            self._on_stop()
            logger.info("The Editor stopped, and the run is saved. Press Play to go on, or Ctrl-C here to finish.")
            return
        if not game.has_played:
            raise SparringError(
                "The game quit before any agent asked for a decision. Give each agent a Decision Requester, and "
                "set its Behavior Type to Default."
            )
        reason = "it is the Editor" if game.is_editor else game.spent_limit()
        if reason:
            logger.info("Game %d quit, and is not restarted because %s.", game.index, reason)
            self.quit = True
        else:
            logger.warning("Game %d quit. Restarting it.", game.index)
            game.restart(_SECONDS_TO_QUIT_BEFORE_RESTART)

    def _check(self, game: UnityGame) -> None:
        try:
            game.connection.check_alive(None if self._editor_silent else self._env.timeout_wait)
        except (GameExited, UnityTimeOutException) as error:
            # A person drives the Editor, so its silence may well be a pause or a breakpoint.
            if game.is_editor and (game.has_played or game.connection.package):
                self._editor_silent = True
                if game.connection.specs and self._on_stop:
                    self._on_stop()
                    logger.info("The Editor is paused or has crashed. The run is saved, and waits for it.")
                elif game.connection.package:
                    logger.warning("%s", error)
                return
            if not game.has_played:
                game.connection.close(0)
                raise
            if limit := game.spent_limit():
                game.connection.close(0)
                raise SparringError(
                    f"{error}\nIt is not restarted because {limit}. Go on with --resume; -1 lifts that limit."
                ) from None
            logger.warning("%s\nRestarting game %d. Its open episodes are dropped.", error, game.index)
            game.restart()
