"""The old Gym and PettingZoo wrappers keep the return values of ML-Agents 1.1.0, without its defects."""

import numpy as np
import pytest

from sparring_envs import ActionSpec, StatsSideChannel
from sparring_envs.compat.environment import UnityEnvironment
from sparring_envs.compat.gym_wrapper import UnityGymException, UnityToGymWrapper
from sparring_envs.compat.old_gym import gym
from sparring_envs.compat.pettingzoo_wrappers import UnityAECEnv, UnityParallelEnv
from support.scripted import NAME, ScriptedEnv

ONE, TWO = f"{NAME}?agent_id=1", f"{NAME}?agent_id=2"
HYBRID, BRANCHES = ActionSpec(2, (3,)), ActionSpec(0, (2, 3))


def test_gym_gives_four_values_and_stops_at_an_interruption():
    game = ScriptedEnv("1", "1", "1t 1")
    env = UnityToGymWrapper(game)
    assert env.reset().tolist() == [1] and (env.name, env.action_size) == (NAME, 1)
    steps = [env.step([0.5]), env.step(np.array([-0.25]))]
    assert [(obs.tolist(), reward, done) for obs, reward, done, _ in steps] == [([11], 11, False), ([-21], -21, True)]
    assert steps[1][3]["step"].interrupted[0] and game.sent == [{1: [0.5]}, {1: [-0.25]}]
    with pytest.raises(gym.error.Error, match="reset"):
        env.step([0])
    env.close()
    assert game.closed


def test_gym_flattens_branches_with_the_last_fastest():
    game = ScriptedEnv("1", actions=BRANCHES)
    assert UnityToGymWrapper(game).action_space == gym.spaces.MultiDiscrete([2, 3])
    env, twin = (UnityToGymWrapper(game, flatten_branched=True, action_space_seed=1) for _ in range(2))
    env.step(4)
    assert env.action_space == gym.spaces.Discrete(6) and game.sent == [{1: [1, 1]}]
    assert [env.action_space.sample() for _ in range(20)] == [twin.action_space.sample() for _ in range(20)]


def test_gym_gives_the_first_image_or_all_images_and_the_joined_vectors():
    game = ScriptedEnv("1", shapes=[(2,), (1, 2, 2), (4, 4), (3, 2, 2), (3,)], scale=0.5)
    first = UnityToGymWrapper(game)
    assert first.reset().shape == (1, 2, 2) and first.observation_space == gym.spaces.Box(0, 1, (1, 2, 2))
    every = UnityToGymWrapper(game, uint8_visual=True, allow_multiple_obs=True)
    obs = every.reset()
    assert [(each.shape, each.flat[0]) for each in obs] == [((1, 2, 2), 127), ((3, 2, 2), 127), ((5,), 0.5)]
    assert isinstance(obs, list) and obs in every.observation_space and every.render() is obs[0]


def test_gym_unpacks_an_observation_of_two_parts_and_says_so_once(caplog):
    env = UnityToGymWrapper(ScriptedEnv("1", shapes=[(1, 2, 2), (3,)]), allow_multiple_obs=True)
    for _ in range(3):
        image, vector = env.reset()
    assert (image.shape, vector.shape) == ((1, 2, 2), (3,)) and caplog.text.count("two parts") == 1


@pytest.mark.parametrize(
    ("game", "said"),
    [
        (ScriptedEnv("1 2"), "one agent"),
        (ScriptedEnv("1", actions=HYBRID), "one kind of action"),
        (ScriptedEnv("1", shapes=[(2, 2)]), "an image or a vector"),
    ],
)
def test_gym_refuses_what_it_cannot_show(game, said):
    with pytest.raises(UnityGymException, match=said):
        UnityToGymWrapper(game)


def test_parallel_sends_whole_fractional_actions_and_keeps_an_ending_that_restarts():
    game = ScriptedEnv("2 1", "1x 1 2", "1", actions=ActionSpec(2, ()))
    env = UnityParallelEnv(game)
    with pytest.raises(gym.error.Error, match="reset"):
        env.step({})
    assert {agent: obs.tolist() for agent, obs in env.reset().items()} == {ONE: [1], TWO: [2]}
    obs, rewards, dones, infos = env.step({ONE: np.array([0.5, -0.25])})
    assert (obs[ONE].tolist(), rewards, dones) == ([-11], {ONE: -11, TWO: 12}, {ONE: True, TWO: False})
    assert infos[ONE]["first_observation"].tolist() == [11] and not infos[ONE]["interrupted"]
    assert infos[TWO] == {"behavior_name": NAME, "group_id": 0, "group_reward": 0} and env.agents == [TWO]
    env.step({ONE: [1, 0], TWO: [0, 1]})
    assert game.sent == [{1: [0.5, -0.25]}, {1: [1, 0], 2: [0, 1]}]
    assert (env.agents, env.possible_agents) == ([ONE], [ONE, TWO])


@pytest.mark.parametrize("action", [([0, 2], [0]), ([0, 0], [3]), ([0, 0], [0.5]), ([0], [0]), 1, "up"])
def test_an_action_outside_its_space_is_refused(action):
    env = UnityParallelEnv(ScriptedEnv("1", actions=HYBRID))
    env.reset()
    with pytest.raises(gym.error.Error, match="outside"):
        env.step({ONE: action})


def test_aec_gives_an_ending_its_own_turn_and_masks_fit_the_space():
    game = ScriptedEnv("1 2", "1t 1 2", "2", actions=BRANCHES)
    env = UnityAECEnv(game)
    assert env.reset() is None
    turns = []
    for agent in env.agent_iter(5):
        obs, reward, done, _ = env.last()
        assert obs in env.observation_space(agent) and env.observe(agent)[1] == reward and env.agents == [ONE, TWO]
        turns.append((agent, reward, done, obs["action_mask"][1][-1]))
        env.step(None if done else [1, 2])
    assert turns == [(ONE, 1, 0, 1), (TWO, 2, 0, 1), (ONE, -11, 1, 0), (ONE, 11, 0, 1), (TWO, 12, 0, 1)]
    assert game.sent == [{1: [1, 2], 2: [1, 2]}] * 2 and env.agents == [TWO]


@pytest.mark.parametrize("arguments", [{"seed": 1}, {"seed": None}, {"options": {}}, {}])
def test_the_current_pettingzoo_api_tells_an_ending_from_an_interruption(arguments):
    parallel, aec = (wrapper(ScriptedEnv("1 2", "1x 2t", "1")) for wrapper in (UnityParallelEnv, UnityAECEnv))
    parallel.gymnasium_api = aec.gymnasium_api = not arguments
    obs, infos = parallel.reset(**arguments)
    assert obs[TWO].tolist() == [2] and infos[TWO]["behavior_name"] == NAME
    _, rewards, terminations, truncations, _ = parallel.step({})
    assert (rewards, terminations, truncations) == (
        {ONE: -11, TWO: -12},
        {ONE: True, TWO: False},
        {ONE: False, TWO: True},
    )
    assert len(parallel.reset()) == 2 and parallel.reset()[1].keys() == {ONE, TWO}
    aec.reset(**arguments)
    turns = []
    for agent in aec.agent_iter(5):
        turns.append(aec.last()[1:4])
        assert turns[-1][1:] == (aec.terminations[agent], aec.truncations[agent])
        aec.step(None)
    assert turns == [(1, False, False), (2, False, False), (-11, True, False), (-12, False, True), (21, False, False)]


def test_a_pettingzoo_reset_seeds_the_action_spaces():
    env, drawn = UnityParallelEnv(ScriptedEnv("1")), []
    for seed in (0, 1, 0):
        env.reset(seed)
        drawn.append(env.action_space(ONE).sample().item())
    assert drawn[0] == drawn[2] != drawn[1]


def test_the_wrappers_on_a_game_of_two_behaviors(port):
    stats = StatsSideChannel()
    game = UnityEnvironment("practice:Duel", base_port=port, additional_args=["--agents", "2"], side_channels=[stats])
    with game:
        with pytest.raises(UnityGymException, match="one behavior"):
            UnityToGymWrapper(game)
        env = UnityParallelEnv(game, seed=0)
        env.reset()
        assert env.agents == ["Hunter?team=0?agent_id=0", "Runner?team=1?agent_id=1"]
        while env.agents:
            obs, _, dones, _ = env.step({agent: env.action_space(agent).sample() for agent in env.agents})
            assert all(obs[agent] in env.observation_spaces[agent] for agent in obs)
        assert list(dones.values()) == [True, True] and env.side_channel == {"StatsSideChannel": stats}
        env.close()
        env.close()
        assert not game._loaded
