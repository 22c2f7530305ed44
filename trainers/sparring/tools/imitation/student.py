"""A new run whose actor is taught without rewards. It is saved as any run is, at step 0."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from sparring.base.experience import Table
from sparring.collect.env_manager import TeamInfo
from sparring.networks.devices import choose_device
from sparring.networks.manner import Manner
from sparring.saving.run_folder import RunFolder
from sparring.saving.saver import Saver
from sparring.settings.run import RunSettings
from sparring.stats.timers import Timers
from sparring.tools.imitation.fit import Fit, fit
from sparring.tools.playing.models import LoadedModel, as_loaded
from sparring.training.reporter import Listeners
from sparring.training.run import TrainingRun


class Student:
    """One behavior's untrained networks, in a run's folder of their own."""

    def __init__(self, run: TrainingRun, folder: RunFolder, team: TeamInfo, seed: int) -> None:
        run.collector_for(team)
        self._run = run
        self._trainer = run.trainers[team.behavior]
        self._random = np.random.default_rng(seed)
        self.model_path: Path = folder.behavior(team.behavior).model

    def learn(self, table: Table) -> Fit:
        """Fits the actor to the actions in a table of episodes."""
        learner = self._trainer.learner
        table = learner.actor.traces.with_memory(table)
        if learner.actor.normalizer.untouched:  # Only once, or it would shift the inputs of what has been fitted.
            learner.actor.update_normalizer(table)
        learner.observation_means.update(table)
        return fit(learner.actor, table, self._trainer.settings.network_settings.sequence_length, self._random)

    def take_manner(self, manner: Manner) -> None:
        self._trainer.calmer.manner = manner

    def model(self) -> LoadedModel:
        """Returns the actor as it is now, to play."""
        checkpoint = self._trainer.checkpoint().copy()
        return as_loaded(checkpoint, "the student", int(self._random.integers(2**31)))

    def save(self) -> None:
        Saver(self._run.list_writes, 0).save_last(lambda: 0)


@contextmanager
def new_student(
    settings: RunSettings, folder: RunFolder, team: TeamInfo, seed: int, lessons: Mapping[str, float] | None = None
) -> Iterator[Student]:
    """Gives a student for `team`, whose run is at these `lessons`. Nothing is kept unless it is saved."""
    run = TrainingRun(settings, folder, seed, choose_device(settings.torch_settings.device), Timers(), Listeners())
    run.curriculum.skip_to(lessons or {})
    try:
        yield Student(run, folder, team, seed)
    finally:
        run.close_files()
        folder.discard_if_untrained()
