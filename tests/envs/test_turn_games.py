"""The turn-based practice games and their exact yardsticks, against known answers."""

import numpy as np
import pytest

from sparring_envs import ActionTuple
from sparring_envs.exceptions import UnityEnvironmentException
from sparring_envs.practice.game import World
from sparring_envs.practice.turns.boards import ConnectFour, TicTacToe, _states_by_move
from sparring_envs.practice.turns.poker import Poker
from sparring_envs.practice.turns.scene import TurnScene


def uniform(obs, allowed):
    return allowed / allowed.sum(axis=1, keepdims=True)


def perfect_tic_tac_toe(obs, allowed):
    own, other = obs[:, :9], obs[:, 9:]
    seats = (other.sum(axis=1) - own.sum(axis=1)).astype(int)
    states = ((own - other) * (1 - 2 * seats[:, None])).astype(np.int8)
    return uniform(obs, TicTacToe().preferences("perfect", states, seats))


def kuhns_equilibrium(alpha):
    """The first seat bluffs with the lowest card by `alpha`, which may be up to 1/3."""
    bets = np.array([[alpha, 1 / 3, 0, 0], [0, 0, 1 / 3, alpha + 1 / 3], [3 * alpha, 1, 1, 1]])

    def policy(obs, allowed):
        bet = bets[obs[:, :3].argmax(axis=1), obs[:, 3:].argmax(axis=1)]
        return np.column_stack((1 - bet, bet))

    return policy


def returns_of(policy, rules, opponent, games):
    world = World(np.random.default_rng(0))
    scene = TurnScene(rules, world, 500, opponent)
    ((name, records),) = scene.reset().items()
    while len(world.returns) < games:
        asking = records.select(~records.done)
        races = world.random.exponential(size=asking.forbidden.shape)
        choices = (policy(asking.obs[0], ~asking.forbidden) / races).argmax(axis=1)
        records = scene.step({name: ActionTuple(discrete=choices[:, None])})[name]
    return np.array(world.returns)


def test_uniform_poker_is_exploitable_by_eleven_24ths_and_no_equilibrium_is():
    assert Poker().exploitability(uniform) == pytest.approx(11 / 24)
    for alpha in (0, 0.2, 1 / 3):
        assert Poker().exploitability(kuhns_equilibrium(alpha)) == pytest.approx(0, abs=1e-9)


@pytest.mark.parametrize("seat", [0, 1])
def test_no_line_of_play_beats_perfect_tic_tac_toe(seat):
    game = TicTacToe()
    states = game.deal(1, None)
    for move in range(9):
        seats, is_perfect = np.full(len(states), move % 2), move % 2 == seat
        rows, choices = (game.preferences("perfect", states, seats) if is_perfect else game.allowed(states)).nonzero()
        after, ended, won = game.move(states[rows], seats[rows], choices)
        assert len(won) and (won.min() >= 0 if is_perfect else won.max() <= 0)
        states = np.unique(after[~ended], axis=0)


def test_tic_tac_toe_has_its_known_number_of_positions():
    # Of the 5,478 legal positions, 958 end the game.
    assert sum(map(len, _states_by_move())) == 5478 - 958


def test_the_fixed_opponents_play_as_their_names_say():
    assert not returns_of(perfect_tic_tac_toe, TicTacToe, "perfect", 1000).any()
    assert returns_of(uniform, TicTacToe, "perfect", 1000).max() == 0
    # Random games of tic-tac-toe are drawn 12.7% of the time.
    assert (returns_of(uniform, TicTacToe, "random", 20_000) == 0).mean() == pytest.approx(0.127, abs=0.01)
    assert returns_of(kuhns_equilibrium(0), Poker, "perfect", 40_000).mean() == pytest.approx(0, abs=0.02)
    assert returns_of(uniform, ConnectFour, "win-or-block", 1000).mean() < -0.8


@pytest.mark.parametrize("moves", ["0101010", "0011223", "01123223363", "65543443303"])
def test_connect_four_is_won_by_the_last_move_and_win_or_block_finds_it(moves):
    game = ConnectFour()
    states = game.deal(1, None)
    for turn, column in enumerate(map(int, moves)):
        seat, is_last = np.array([turn % 2]), turn == len(moves) - 1
        if is_last:
            assert game.preferences("win-or-block", states, seat).nonzero()[1].tolist() == [column]
        states, ended, won = game.move(states, seat, np.array([column]))
        assert (ended[0], won[0]) == (is_last, is_last)


def test_a_side_asks_only_on_its_turn_and_both_hear_of_the_end():
    scene = TurnScene(TicTacToe, World(np.random.default_rng(0)), 2)
    records, movers = scene.reset(), []
    for cell in (0, 3, 1, 4, 2):
        ((name, asking),) = records.items()
        assert asking.forbidden.sum() == len(movers)
        movers.append(name)
        records = scene.step({name: ActionTuple(discrete=np.array([[cell]]))})
    assert movers == [*movers[:2], *movers[:2], movers[0]] and {*movers} == {"TicTacToe?team=0", "TicTacToe?team=1"}
    assert [records[name].reward[records[name].done].tolist() for name in movers[:2]] == [[1], [-1]]


def test_an_opponent_that_a_game_lacks_is_refused():
    with pytest.raises(UnityEnvironmentException, match=r"no opponent 'perfect'.*random, win-or-block"):
        TurnScene(ConnectFour, World(np.random.default_rng(0)), 2, "perfect")
