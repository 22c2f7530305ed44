"""Trains on a scene in this process, through the real env manager, with no server and no files."""

import numpy as np

from sparring.collect.env_manager import EnvManager
from sparring.devices import CPU
from sparring.games.interface import GameStep
from sparring.settings.block import Diagnostics, Location, as_blocks
from sparring.settings.load import resolve
from sparring.stats.timers import Timers
from sparring.training.trainer import Trainer
from sparring_envs.practice.game import SoloScene, World


def run_settings(plain):
    return resolve(as_blocks(plain, Location("test")), Diagnostics())


def behavior_settings(block):
    return run_settings({"default_settings": block}).default_settings


def solo(task, agents=None, seed=0):
    return SoloScene(task, World(np.random.default_rng(seed)), agents)


class SceneGames:
    def __init__(self, scene):
        self.scene, self.records = scene, scene.reset()

    def poll(self):
        return [GameStep(0, self.records, self.scene.specs, "4.0.0", {}, fresh=False)]

    def step(self, game, actions):
        self.records = self.scene.step(actions)


class Offline:
    """One behavior. `batches` keeps all that its collector handed over."""

    def __init__(self, scene, block, seed=0, device=CPU):
        self.run, self.seed, self.device = run_settings({"default_settings": block}), seed, device
        self.behavior, self.batches = None, []
        self.manager = EnvManager(SceneGames(scene), self.collector_for, Timers())

    def collector_for(self, team):
        self.team = team
        self.behavior = self.behavior or self.new_behavior()
        return self.behavior.collector

    def new_behavior(self, seed=None):
        return Trainer(self.team, self.run.default_settings, self.run, self.seed if seed is None else seed, self.device)

    def play(self, steps, learn=True):
        played = 0
        while played < steps:
            ((batch, *_),) = self.manager.step().rollouts.values()
            if batch:
                played += batch.steps
                self.batches.append(batch._replace(table={name: each.copy() for name, each in batch.table.items()}))
            if learn:
                self.behavior.receive(batch)
        self.behavior.finish_update()
        return self.behavior
