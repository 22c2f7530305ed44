"""The replicas of Unity's games, against geometry and against Unity's recordings."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from sparring_envs import ActionTuple, UnityEnvironment
from sparring_envs.demos import read_demo
from sparring_envs.practice import cli
from sparring_envs.practice.catalog import GAMES, REPLICAS
from sparring_envs.practice.game import World
from sparring_envs.practice.replicas.physics import Arenas, Shape, heading
from sparring_envs.practice.replicas.sensors import Rays, RaySensor, ray_distances, read_grid
from sparring_envs.records import random_actions
from support.samples import SAMPLES, needs_samples

DEMOS = {
    "PushBlock": "examples/ExpertPushBlock",
    "Hallway": "demos/ExpertHallway",
    "Pyramids": "examples/ExpertPyramid",
}
FORWARD = 1


def started(game, agents=None):
    scene = GAMES[game](World(np.random.default_rng(0)), agents)
    return scene, scene.reset()


def act(scene, choices):
    (name,) = scene.specs
    return scene.step({name: ActionTuple(discrete=np.reshape(choices, (-1, 1)))})[name]


def alone(game, agents=1):
    """A scene whose agents are at the origin and face ahead, with nothing in their way."""
    scene, _ = started(game, agents)
    things = scene.match.things
    things.present[:, 1:] = False
    things.position[:, 0], things.heading[:, 0] = 0, 1
    return scene, things


def strides(scene, decisions):
    position = scene.match.things.position
    position[0, 0] = -0.45j * scene.match.floor.imag
    places = [position[0, 0].imag]
    for _ in range(decisions):
        act(scene, FORWARD)
        places.append(position[0, 0].imag)
    return np.diff(places)


@given(st.complex_numbers(max_magnitude=9), st.floats(0, 360), st.floats(0, 3), st.floats(0, 3), st.floats(0.1, 1))
def test_a_ray_stops_where_small_steps_along_it_first_touch_the_box(start, yaw, half_x, half_z, radius):
    along = np.arange(0, 20, 0.002)
    points = start + along * heading(yaw)
    gaps = np.hypot(np.maximum(abs(points.real) - half_x, 0), np.maximum(abs(points.imag) - half_z, 0)) - radius
    (found,) = ray_distances(*map(np.atleast_1d, (start, heading(yaw), complex(half_x, half_z), radius)))
    if gaps[0] < -0.01 or gaps.min() > 0.01:
        assert np.isnan(found)
    elif gaps[0] > 0.01 and gaps.min() < -0.01:
        assert found == pytest.approx(along[np.argmax(gaps < 0)], abs=0.01)


def test_rays_go_ahead_then_right_then_left_with_tags_a_miss_and_the_distance():
    shapes = [Shape("agent", 1 + 1j, mass=1), Shape("b", 2 + 2j, 5), Shape("unlisted", 2 + 2j, -9)]
    sensor = RaySensor(Rays("", ("a", "b"), 1, 90, 10), Arenas(shapes, 1, 30 + 30j), [[each.tag for each in shapes]])
    np.testing.assert_allclose(sensor.read(slice(None))[0, 0], [0, 0, 1, 1, 0, 1, 0, 0.35, 0, 0, 0, 0.75], atol=1e-5)


def test_a_grid_has_rows_from_right_to_left_and_columns_from_behind_to_ahead():
    """The agent faces +x, so the box is 2 ahead and 1 to its right."""
    arenas = Arenas([Shape("agent", 1 + 1j, yaw=90, mass=1), Shape("box", 0.5 + 0.5j, 2 - 1j)], 1, 30 + 30j)
    assert np.argwhere(read_grid(arenas, slice(None), 1, ("agent", "box"), 5, ahead=0)[0, 0]).tolist() == [[1, 1, 4]]


def test_push_blocks_agent_has_unitys_strides_in_the_air():
    scene, _ = alone("PushBlock")
    scene.match.falling_ticks = 99
    np.testing.assert_allclose(strides(scene, 4), [0.745, 1.667, 2.275, 2.676], atol=0.001)


def test_hallways_agent_gains_stride_as_unitys_does():
    own = strides(alone("Hallway")[0], 14)
    gains = np.interp([1.25, 1.75, 2.25, 2.75], own[:-1], np.diff(own))
    np.testing.assert_allclose(gains, [0.35, 0.27, 0.14, 0.07], atol=0.06)


@needs_samples
def test_pyramids_agent_has_the_next_velocity_of_unitys_recording():
    """It is put into each recorded state. The steps in which Unity's agent hit something cannot agree."""
    demo = read_demo(SAMPLES / f"{DEMOS['Pyramids']}.demo")
    rows = np.flatnonzero(demo.is_step)[:400]
    velocity = demo.obs[3][:, 1] + 1j * demo.obs[3][:, 3]
    scene, things = alone("Pyramids", len(rows))
    things.velocity[:, 0] = velocity[rows]
    after = act(scene, demo.actions.discrete[rows]).obs[3]
    errors = np.abs(after[:, 1] + 1j * after[:, 3] - velocity[rows + 1])
    assert np.median(errors) < 0.02 * np.median(np.abs(velocity))


@needs_samples
@pytest.mark.parametrize("game", DEMOS)
def test_the_first_observations_are_like_those_of_unitys_recording(game):
    demo = read_demo(SAMPLES / f"{DEMOS[game]}.demo")
    scene, first = started(game, 500)
    ((name, records),) = first.items()
    assert scene.specs[name].action_spec == demo.spec.action_spec
    assert [each.shape[1:] for each in records.obs] == [each.shape[1:] for each in demo.obs]
    assert act(scene, np.zeros(500)).reward[0] == pytest.approx(demo.reward[1])
    if game == "Pyramids":
        return  # It has no stacks, and its recording begins in motion.
    for own, recorded in zip(records.obs, demo.obs, strict=True):
        # The older readings of a stack, the time, and the lifted rays while the agent falls.
        constant = (own == own[0]).all(axis=0)
        assert constant.mean() >= 2 / 3
        np.testing.assert_allclose(own[0, constant], recorded[0, constant])
    if game == "PushBlock":  # The ray ahead meets the goal, unless the block is in the way.
        assert demo.obs[1][0, 71] == 1 == np.median(records.obs[1][:, 71])


@pytest.mark.parametrize(
    ("game", "agents", "groups"),
    [
        ("PushBlock", 32, 0),
        ("Hallway", 16, 0),
        ("Pyramids", 16, 0),
        ("SoccerTwos", 32, 16),
        ("DungeonEscape", 36, 12),
        ("CooperativePushBlock", 12, 4),
    ],
)
def test_a_scene_has_unitys_agents_and_nothing_leaves_its_floor(game, agents, groups):
    scene, records = started(game)
    group_ids = np.concatenate([each.group_id for each in records.values()])
    assert (len(group_ids), len(set(group_ids) - {0})) == (agents, groups)
    random = np.random.default_rng(1)
    for _ in range(100):
        actions = {}
        for name, each in records.items():
            assert [obs.shape[1:] for obs in each.obs] == [spec.shape for spec in scene.specs[name].observation_specs]
            assert all(np.isfinite(obs).all() for obs in each.obs)
            actions[name] = random_actions(random, scene.specs[name].action_spec, each.forbidden[~each.done])
        records = scene.step(actions)
    places, floor = scene.match.things.position[:, : scene.match.players], REPLICAS[game].floor
    assert (np.abs(places.real) < floor.real / 2).all() and (np.abs(places.imag) < floor.imag / 2).all()


def test_the_dragons_slayer_leaves_at_once_and_gets_nothing_of_the_groups_later_reward():
    scene, _ = started("DungeonEscape", 3)
    match, position = scene.match, scene.match.things.position
    position[0, :3] = position[0, match.DRAGON] + 1, -9 - 9j, -9
    slain = act(scene, [0, 0, 0])
    assert slain.agent_id[slain.done].tolist() == [0] and slain.agent_id[~slain.done].tolist() == [1, 2]
    position[0, 1] = position[0, match.KEY] + 0.3j
    assert act(scene, [0, 0]).obs[2].ravel().tolist() == [1, 0]
    position[0, 1], match.things.heading[0, 1] = 11j, 1
    won = act(scene, [FORWARD, 0])
    assert won.agent_id[won.done].tolist() == [1, 2] and won.group_reward[won.done].tolist() == [1, 1]


def test_gif_shows_the_time_that_was_played(port):
    arguments = ["--gif", "new folder/é.gif"]
    with UnityEnvironment("practice:SoccerTwos", base_port=port, additional_args=arguments) as env:
        env.reset()
        for _ in range(10):
            for name, spec in env.behavior_specs.items():
                env.set_actions(name, ActionTuple(discrete=np.ones((16, spec.action_spec.discrete_size))))
            env.step()
    with Image.open("new folder/é.gif") as image:
        assert image.width > 2 * image.height
        assert image.n_frames * image.info["duration"] == 10 * 5 * 20


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--game Balance --gif a.gif", "Balance has no --gif. These games have: PushBlock"),
        ("--game Hallway --opponent random", "Hallway has no --opponent. These games have: TicTacToe"),
        ("--game Hallway --record a.demo", "Hallway has no single expert.*Balance.*GridWorld"),
        ("--game Hallway --tiles 2", "--tiles is for Sorter"),
    ],
)
def test_an_option_that_a_game_lacks_is_refused(flags, message):
    with pytest.raises(SystemExit, match=message):
        cli.main(flags.split())


def test_a_recording_of_sorter_has_the_tiles_that_were_asked_for():
    cli.main(["--game", "Sorter", "--tiles", "2", "--record", "a.demo", "--episodes", "3"])
    (tiles,) = (each for each in read_demo("a.demo").obs if each.ndim == 3)
    assert tiles.any(axis=2).sum(axis=1).max() == 2
