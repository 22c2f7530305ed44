"""A player with any shapes, which can be told to misbehave. Its one argument is a plan in JSON.

`behaviors` maps full names to `shapes` (each a shape, or [shape, kind]), `continuous`, `branches`, `agents`,
`grouped` and `pays_actions`. `fault` strikes at exchange `at`; with `once`, only in the first process to get there.
"""

import json
import os
import sys
import time
import uuid
from pathlib import Path

import numpy as np

from sparring_envs import (
    ActionSpec,
    ActionTuple,
    BehaviorSpec,
    DemoWriter,
    DimensionProperty,
    ObservationSpec,
    ObservationType,
)
from sparring_envs.practice.player import PracticePlayer
from sparring_envs.records import Records, join_records
from sparring_envs.wire.encode import OK, field

AXES = {1: (1,), 2: (4, 1), 3: (1, 2, 2)}
EPISODE = 7


def make_spec(shapes=((3,),), continuous=0, branches=(), **_):
    sensors = []
    for index, each in enumerate(shapes):
        shape, kind = each if isinstance(each[-1], str) else (each, "")
        axes = tuple(map(DimensionProperty, AXES[len(shape)]))
        sensors.append(
            ObservationSpec(tuple(shape), axes, ObservationType(kind == "goal"), f"{kind or 'sensor'}{index}")
        )
    return BehaviorSpec(sensors, ActionSpec(continuous, tuple(branches)))


class NoiseScene:
    """Random observations and rewards. Agents end their episodes at different times, unless they are grouped."""

    def __init__(self, behaviors, random, new_ids=False):
        self.specs = {name: make_spec(**plan) for name, plan in behaviors.items()}
        self.plans, self.random, self.new_ids, self.time, self.actions = behaviors, random, new_ids, 0, {}

    def reset(self):
        return self.step({})

    def step(self, actions):
        self.time, self.actions = self.time + 1, actions
        reported = {}
        for number, (name, plan) in enumerate(self.plans.items()):
            if self.time >= plan.get("appears_at", 0):
                agents = np.arange(plan.get("agents", 4))
                episode, age = np.divmod(self.time + (agents // 2 if plan.get("grouped") else agents), EPISODE)
                ids = agents + 10_000 * number + 100_000 * (episode % 20_000) * self.new_ids
                ending = self.records(name, agents[age == 0], ids[age == 0] - 100_000 * self.new_ids, done=True)
                reported[name] = join_records([ending, self.records(name, agents, ids, done=False)])
        return reported

    def records(self, name, agents, ids, done):
        count, spec, grouped = len(agents), self.specs[name], self.plans[name].get("grouped", False)
        obs = [self.random.random((count, *sensor.shape), np.float32) for sensor in spec.observation_specs]
        for index, sensor in enumerate(spec.observation_specs):
            if sensor.name.startswith(("png", "black")):
                obs[index] = (obs[index] * 255 * sensor.name.startswith("png")).astype(np.uint8)
        reward, flags = self.random.normal(size=count).astype(np.float32), np.full(count, done)
        if self.plans[name].get("pays_actions") and name in self.actions:
            reward = np.hstack((self.actions[name].continuous, self.actions[name].discrete)).sum(1, "f")[agents]
        forbidden = np.zeros((count, sum(spec.action_spec.discrete_branches)), bool)
        group = ((agents // 2 + 1) * grouped).astype(np.int32)
        return Records(obs, ids.astype(np.int32), reward, flags, flags & False, forbidden, group, reward * grouped)


def write_noise_demo(path, plan, records=20):
    spec, random = make_spec(**plan), np.random.default_rng(0)
    size, branches = spec.action_spec
    with DemoWriter(path, "Odd?team=0", spec) as demo:
        for index in range(records):
            action = ActionTuple(random.uniform(-1, 1, (1, size)), [[random.integers(each) for each in branches]])
            demo.add([random.random(sensor.shape) for sensor in spec.observation_specs], action, done=index % 7 == 6)


def strikes(plan):
    try:
        return not plan.get("once") or Path("struck").touch(exist_ok=False) is None
    except FileExistsError:
        return False


def misbehave(fault, player, scene, world):
    if fault == "crash":
        print("Segmentation fault in libphysics", flush=True)
        os._exit(139)
    elif fault == "hang":
        time.sleep(600)
    elif fault == "quit":
        player.quit()
        sys.exit()
    elif fault == "garbage":
        player.send(b"\xff\xfe not protobuf")
    elif fault == "side_channel":
        player.send(OK + field(2, field(1, field(3, bytes(16) + b"\xff\xff\xff\x7f"))))
    elif fault == "greeting":
        message = (5).to_bytes(4, "little") + b"hello"
        frame = uuid.UUID("621f0a70-4f87-11ea-a6bf-784f4387d1f7").bytes_le + (9).to_bytes(4, "little") + message
        player.send(OK + field(2, field(1, field(3, frame))))
    elif fault == "png":
        player.send(player.encode_step(scene, world, scene.step({})).replace(b"IEND", b"\0END"))
    elif fault == "statistic":
        world.stats.append(("../../\x1b[2Jescape", 1.0))


def spoil(scene, plan):
    """From exchange `at` until `until`, the agents `victims` send NaN. It notes what actions they then get."""
    step = scene.step

    def spoiled_step(actions):
        reported = step(actions)
        for name, records in reported.items():
            if plan.get("at", 0) <= scene.time < plan.get("until", 10**9):
                rows = np.isin(records.agent_id, plan["victims"])
                (records.reward if plan["fault"] == "nan_reward" else records.obs[-1])[rows] = plan.get("value", np.nan)
            if name in actions:
                with open("actions.jsonl", "a") as file:
                    print(json.dumps([scene.time - 1, actions[name].continuous.tolist()]), file=file)
        return reported

    scene.step = spoiled_step


def play(plan, port):
    fault = plan.get("fault")
    if plan.get("at") == "launch":
        misbehave(fault, None, None, None)
    player = PracticePlayer(port, plan.get("package", "4.0.0"))
    world = player.connect()
    if world is None:
        return
    if plan.get("at") == "handshake":
        misbehave(fault, player, None, world)
    scene = NoiseScene(
        plan.get("behaviors", {"Odd?team=0": {"continuous": 2}}), world.random, plan.get("new_ids", False)
    )
    if "victims" in plan:
        spoil(scene, plan)
    for exchange, _ in enumerate(player.play(scene, world)):
        if plan.get("note_parameters"):
            with open("parameters.jsonl", "a") as file:
                print(json.dumps({name: draw() for name, draw in world.parameters.items()}), file=file)
        world.stats += [(name, exchange) for name in plan.get("statistics", ())]
        if exchange == plan.get("at") and strikes(plan):
            misbehave(fault, player, scene, world)
    if fault == "linger":
        time.sleep(600)


if __name__ == "__main__":
    with open("pids", "a") as pids:
        print(os.getpid(), file=pids)
    play(json.loads(Path(sys.argv[-1]).read_text()), int(sys.argv[sys.argv.index("--mlagents-port") + 1]))
