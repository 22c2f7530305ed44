"""Trains on a scene in this process, through the real env manager, with no server and no files."""

from pathlib import Path

import numpy as np

from sparring.collect.collector import Rollout
from sparring.collect.env_manager import EnvManager
from sparring.games.interface import GameStep
from sparring.networks.devices import CPU
from sparring.saving.behavior_folder import BehaviorFolder
from sparring.saving.checkpointer import Checkpointer
from sparring.settings.load import load_settings
from sparring.stats.timers import Timers
from sparring.training.reporter import Listeners, Reporter
from sparring.training.trainer import Trainer
from sparring_envs.practice.game import SoloScene, World


def run_settings(plain):
    return load_settings(plain)


def behavior_settings(block):
    return run_settings({"default_settings": block}).default_settings


def solo(task, agents=None, seed=0):
    return SoloScene(task, World(np.random.default_rng(seed)), agents)


class SceneGames:
    parameter_changes = 0

    def __init__(self, scene):
        self.scene, self.records = scene, scene.reset()

    def poll(self):
        return [GameStep(0, self.records, self.scene.specs, "4.0.0", {}, fresh=False)]

    def step(self, game, actions):
        self.records = self.scene.step(actions)


class Offline:
    """Trains one behavior. `batches` keeps all that its collector handed over."""

    def __init__(self, scene, block, seed=0, device=CPU, executor=None, games=None):
        self.run, self.seed, self.device = run_settings({"default_settings": block}), seed, device
        self.trainer, self.batches, self.executor = None, [], executor
        self.manager = EnvManager(games or SceneGames(scene), self.collector_for, Timers())

    def collector_for(self, team):
        self.team = team
        self.trainer = self.trainer or self.new_trainer()
        return self.trainer.collector

    def new_trainer(self, seed=None):
        """Its files go to the folder `B`, if it is ever saved."""
        settings, seed = self.run.default_settings, self.seed if seed is None else seed
        reporter = Reporter(self.team.behavior, settings, Listeners(), Timers())
        files = Checkpointer(BehaviorFolder(Path("B")), settings, "auto")
        return Trainer(self.team, settings, self.run, seed, self.device, reporter, files, executor=self.executor)

    def play(self, steps, learn=True):
        played = 0
        while played < steps:
            (rollout,) = self.manager.step().rollouts.values()
            if rollout.batch:
                played += rollout.batch.steps
                self.batches.append(copy_batch(rollout.batch))
            if learn:
                self.trainer.receive(rollout, [], None)
                self.trainer.start_background_update()
        return self.trainer


def copy_batch(batch):
    return batch._replace(table={name: column.copy() for name, column in batch.table.items()})


def feed(trainer, batch):
    trainer.receive(Rollout(copy_batch(batch), decisions=batch.steps), [], None)
    trainer.start_background_update()
