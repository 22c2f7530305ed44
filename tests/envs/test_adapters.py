import re
import subprocess
import sys
from contextlib import closing

import gymnasium
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env
from pettingzoo.test import api_test, parallel_api_test

from sparring_envs import (
    ActionSpec,
    EnvironmentParametersChannel,
    UnityActionException,
    UnityEnvironment,
    UnityEnvironmentException,
    adapters,
)
from sparring_envs.adapters import UnityAECEnv, UnityGymEnv, UnityParallelEnv, UnityVectorEnv
from support.marks import slow
from support.runs import evaluate
from support.samples import ROOT
from support.scripted import NAME, ScriptedEnv

# The checkers' advice on style: unbounded observations, the form of agents' names, and so on.
pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

A, B = f"{NAME}_0", f"{NAME}_1"
PAGE = (ROOT / "docs/python-api.md").read_text("utf-8").partition("## Other libraries")[2]
LEARNING, *EXAMPLES = re.findall(r"```python\n(.*?)```", PAGE, re.DOTALL)


def practice(adapter, game, port, agents=1, **options):
    return closing(adapter(f"practice:{game}", base_port=port, additional_args=["--agents", agents], **options))


def on_port(script, port):
    return re.sub(r'("practice:\w+")', rf"\1, base_port={port}", script)


# Each seeded reset starts a process, so one game stands for all in the quick tests.
@pytest.mark.parametrize("game", ["Rover", *slow("Balance", "Fetch", "Grid", "Seek")])
def test_gymnasiums_checker_passes(game, port):
    with practice(UnityGymEnv, game, port, uint8_images=True) as env:
        assert check_env(env) is None


@pytest.mark.parametrize("game", ["Duel", "Gate", "Rover"])
def test_pettingzoos_checkers_pass(game, port):
    with UnityEnvironment(f"practice:{game}", base_port=port, additional_args=["--agents", "4"]) as unity:
        assert parallel_api_test(UnityParallelEnv(unity), 60) is None
        assert api_test(UnityAECEnv(unity), 60) is None


def test_a_seed_restarts_the_game_with_its_latest_settings(port):
    parameters = EnvironmentParametersChannel()
    parameters.set_float_parameter("gravity", 5)
    with practice(UnityGymEnv, "Balance", port, side_channels=[parameters]) as env:
        parameters.set_float_parameter("gravity", 0)
        unseeded, _ = env.reset()
        first, _ = env.reset(seed=3)
        steps = [env.step([1, 1]) for _ in range(100)]
    with UnityEnvironment("practice:Balance", base_port=port, seed=3, additional_args=["--agents", "1"]) as plain:
        plain.reset()
        assert first.tolist() == plain.get_steps("Balance?team=0")[0].obs[0][0].tolist() != unseeded.tolist()
    # Without gravity the ball stays put, until the time limit.
    assert [step[2:4] for step in steps] == [(False, False)] * 99 + [(False, True)]


def test_the_first_episode_has_the_parameters_that_an_open_environment_was_given(port):
    parameters = EnvironmentParametersChannel()
    options = {"base_port": port, "additional_args": ["--agents", "1"], "side_channels": [parameters]}
    with UnityGymEnv(UnityEnvironment("practice:Balance", **options)) as env:
        parameters.set_float_parameter("gravity", 0)
        first, _ = env.reset()
        second, *_ = env.step([1, 1])
    # Without gravity the ball stays put, though the plate tilts.
    assert second[[2, 4]].tolist() == first[[2, 4]].tolist() and second[0] > first[0]


def test_one_agent_waits_through_silence_and_tells_an_ending_from_a_limit(caplog):
    game = ScriptedEnv("", "1", "", "1", "1x 1", actions=ActionSpec(1, (2, 3)), shapes=[(1,), (1, 2, 2)], scale=0.01)
    env = UnityGymEnv(game, uint8_images=True)
    obs, info = env.reset(seed=1)
    assert "seed does not reach" in caplog.text
    assert obs in env.observation_space and obs["sensor_1"].flat[0] == round(0.11 * 255)
    assert env.action_masks().tolist() == [True, True, True, True, False]
    assert {env.action_space.sample(info["action_mask"])[1][1] for _ in range(50)} == {0, 1}
    assert env.step(([0.5], [1, 0]))[1:4] == (31, False, False) and game.sent[-2] == {1: [0.5, 1, 0]}
    assert env.step(([0.5], [1, 0]))[1:4] == (-41, True, False)
    with pytest.raises(gymnasium.error.ResetNeeded):
        env.step(([0.5], [1, 0]))


@pytest.mark.parametrize("action", [([0, 0], 0), ([0], 3), ([0], -1), ([0], 0.5), 1, None, "up"])
def test_a_wrong_action_is_refused_with_its_space(action):
    env = UnityGymEnv(ScriptedEnv("1", actions=ActionSpec(1, (3,))))
    env.reset()
    with pytest.raises(UnityActionException, match=r"Discrete\(3\)"):
        env.step(action)


@pytest.mark.parametrize(
    ("exchange", "options", "said"), [("1 2", {}, "Use UnityVectorEnv"), ("1", {"behavior": "B"}, r"'B'.*A\?team=0")]
)
def test_a_game_that_does_not_fit_is_refused_and_closed(exchange, options, said):
    game = ScriptedEnv(exchange)
    with pytest.raises(UnityEnvironmentException, match=said):
        UnityGymEnv(game, **options)
    assert game.closed


def test_one_of_several_behaviors_must_be_chosen(port):
    with practice(UnityVectorEnv, "Duel", port, 4, behavior="Runner") as env:
        assert env.reset()[0].shape == (2, 6) and env.action_masks().shape == (2, 6)
        with pytest.raises(UnityEnvironmentException, match="Choose one with behavior="):
            UnityGymEnv(env._game.env)


def test_a_vector_keeps_each_agent_in_its_place_through_new_orders_and_ids():
    game = ScriptedEnv("1 2 3", "3 2 1", "2t", "1x", "3 7 1")
    env = UnityVectorEnv(game)
    assert env.reset()[0].tolist() == [[1], [2], [3]]
    assert env.metadata["autoreset_mode"] == gymnasium.vector.AutoresetMode.SAME_STEP
    assert env.step(np.zeros((3, 1)))[1].tolist() == [11, 12, 13]
    obs, rewards, terminated, truncated, infos = env.step(np.array([[0.25], [0.5], [0.75]]))
    assert game.sent[1] == {1: [0.25], 2: [0.5], 3: [0.75]}
    assert obs.tolist() == [[41], [47], [43]] and rewards.tolist() == [-31, -22, 43]
    assert (terminated.tolist(), truncated.tolist()) == ([True, False, False], [False, True, False])
    assert [each.tolist() for each in infos["final_obs"][infos["_final_obs"]]] == [[-31], [-22]]


@pytest.mark.parametrize("second", ["1", "1 2 3", "1 3", "2x 1"])
def test_a_vector_refuses_agents_that_do_not_decide_together(second):
    env = UnityVectorEnv(ScriptedEnv("1 2", second))
    env.reset()
    with pytest.raises(UnityEnvironmentException, match="Use UnityParallelEnv"):
        env.step(np.zeros((2, 1)))


def test_a_vector_works_under_gymnasiums_wrappers(port):
    with practice(UnityVectorEnv, "Rover", port, 3) as unity:
        env = gymnasium.wrappers.vector.DictInfoToList(unity)
        env.reset()
        steps = [env.step((np.zeros((3, 2)), np.arange(3))) for _ in range(20)]
    assert all(step[0] in env.observation_space for step in steps)
    # A rover that stands still pays 0.05 for each of its 20 steps.
    np.testing.assert_allclose(sum(step[1] for step in steps), -1, atol=1e-5)
    assert steps[-1][3].all() and all(info["final_obs"] in env.single_observation_space for info in steps[-1][4])


TURNS = ("1", "2", "1 2x 2", "2 3", "1t")


def test_parallel_agents_may_join_wait_and_end_but_not_come_back():
    game = ScriptedEnv(*TURNS)
    env = UnityParallelEnv(game)
    assert list(env.reset()[0]) == [A]
    obs, rewards, _, _, infos = env.step({A: [0.5]})
    assert (obs[A].tolist(), rewards, infos[A]["deciding"]) == ([1], {A: 0, B: 12}, False)
    assert env.step({A: [1], B: [0.25]})[1:3] == ({A: 21, B: -22}, {A: False, B: True}) and env.agents == [A]
    with pytest.raises(UnityActionException, match="not playing"):
        env.step({B: [0]})
    assert env.step({A: [-1]})[1:4] == ({A: -41}, {A: False}, {A: True})
    assert game.sent == [{1: [0.5]}, {2: [0.25]}, {1: [-1]}, {}] and (env.agents, env.possible_agents) == ([], [A, B])


def test_aec_turns_follow_the_games_requests():
    env = UnityAECEnv(ScriptedEnv(*TURNS))
    env.reset()
    turns = []
    for agent in env.agent_iter():
        _, reward, terminated, truncated, _ = env.last()
        turns.append((agent, reward, terminated, truncated))
        env.step(None if terminated or truncated else [0])
    assert turns == [(A, 0, 0, 0), (B, 12, 0, 0), (B, -22, 1, 0), (A, 21, 0, 0), (A, -41, 0, 1)]


def test_the_reward_includes_the_groups(port):
    with practice(UnityParallelEnv, "Gate", port, 2) as env:
        obs, _ = env.reset()
        plan = {agent: 2 * int(seen[2] > 0) for agent, seen in obs.items()}
        steps = 0
        while env.agents:
            (_, rewards, _, _, infos), steps = env.step({agent: plan[agent] for agent in env.agents}), steps + 1
    ((escaped, reward),) = rewards.items()
    assert reward == infos[escaped]["group_reward"] == pytest.approx(1 - steps / 50)


def test_gymnasium_alone_is_enough_and_a_missing_extra_is_named():
    script = "import sys; sys.modules['pettingzoo'] = None; from sparring_envs import adapters as a\n"
    script += "print(a.UnityVectorEnv.__name__, 'torch' in sys.modules); a.UnityAECEnv"
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, timeout=60)
    assert done.stdout == "UnityVectorEnv False\n" and "sparring[pettingzoo]" in done.stderr


def test_the_manual_names_every_adapter_and_its_examples_run(port):
    assert [name for name in adapters.__all__ if f"`{name}`" not in PAGE] == []
    for script in EXAMPLES:
        exec(on_port(script, port), {})


@pytest.mark.slow
def test_stable_baselines3_learns_balance_as_in_the_manual(port):
    names = {}
    exec(on_port(LEARNING, port), names)
    assert names["mean"] > 9 and evaluate("Balance.onnx", "--env", "practice:Balance")["Balance"]["mean"] > 9
