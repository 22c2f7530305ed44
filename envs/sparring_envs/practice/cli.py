"""`sparring-practice`: a practice game that any trainer can launch like a Unity build."""

import argparse
import json
import math
import sys
import time
from collections.abc import Iterator, Sequence
from contextlib import nullcontext
from pathlib import Path

import numpy as np

from sparring_envs.exceptions import UnityException
from sparring_envs.practice.catalog import GAMES, REPLICAS, TURN_BASED, record_expert, require_game
from sparring_envs.practice.game import Scene, World
from sparring_envs.practice.gym_copies import GymCopies
from sparring_envs.practice.player import PracticePlayer
from sparring_envs.practice.replicas.animation import recording
from sparring_envs.practice.turns.scene import TurnScene
from sparring_envs.wire.package import EDITOR_PORT

SCORE_WINDOW = 50
GYM_AGENTS = 10


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser("sparring-practice", description=__doc__, allow_abbrev=False)
    add = parser.add_argument
    add("--game", default="Balance", help=f"one of {', '.join(GAMES)}, or gym:ID (default: Balance)")
    add("--agents", type=int, help="agents in the scene (default: the game's own number)")
    add(
        "--as-group",
        action="store_true",
        help="with gym:ID, a task for several agents, which --agents then counts copies of",
    )
    add("--opponent", metavar="KIND", help="in a turn-based game, a fixed one: random, win-or-block or perfect")
    add("--tiles", type=int, metavar="N", help="in Sorter, `num_tiles` until the trainer sets it")
    add("--gif", type=Path, metavar="FILE", help="in a replica with arenas, write the last seconds of one arena")
    add("--package", default="4.0.0", help="the Unity package version to imitate (default: 4.0.0)")
    add("--sleep", type=float, default=0, metavar="MS", help="milliseconds that each step takes")
    add("--pace", type=float, default=math.inf, metavar="N", help="run at most N agent steps a second")
    add("--quit-at-steps", type=float, default=math.inf, metavar="N", help="quit after N agent steps")
    add("--quit-at-seconds", type=float, default=math.inf, metavar="S", help="quit S seconds after the first action")
    add("--quit-at-return", type=float, default=math.inf, metavar="R", help="quit once the last 50 average R")
    add("--report", metavar="FILE", help="write steps, times and returns as JSON; {port} is filled in")
    add("--record", type=Path, metavar="FILE", help="write a .demo of the game's own expert, and exit")
    add("--episodes", type=int, default=20, metavar="N", help="episodes to record (default: 20)")
    add("--mlagents-port", type=int, default=EDITOR_PORT, help="the trainer's port (default: the Editor's)")
    add("-logFile", "-logfile", dest="log_file", metavar="FILE", help="as in a Unity build")
    add("-nographics", "-batchmode", action="store_true", help="as in a Unity build")
    return parser


def main(argv: Sequence[str] | None = None) -> None:
    options = _parser().parse_args(argv)
    player: PracticePlayer | None = None
    try:
        gym = options.game.startswith("gym:")
        game = options.game if gym else require_game(options.game)
        _check_options(options, game, gym)
        if options.record:
            record_expert(game, options.record, options.episodes, _with_tiles(World(np.random.default_rng(0)), options))
            print(f"Recorded {options.episodes} episodes of {game} in {options.record}.")
            return
        if options.log_file and options.log_file != "-":
            Path(options.log_file).write_text(f"Practice game {game}, package {options.package}\n", "utf-8")
        player = PracticePlayer(options.mlagents_port, options.package)
        world = player.connect()
        if world is None:
            raise ValueError(f"No trainer accepted this game on port {options.mlagents_port}. Start it first.")
        scene = _make_scene(game, _with_tiles(world, options), options)
        with recording(scene, options.gif) if options.gif else nullcontext():
            if _play_and_report(player.play(scene, world, options.pace), world, options):
                player.quit()
    except (UnityException, ValueError, OSError) as error:
        sys.exit(f"sparring-practice: {error}")
    except KeyboardInterrupt:
        if player is None:
            sys.exit(130)
        player.quit()


def _check_options(options: argparse.Namespace, game: str, gym: bool) -> None:
    for flag, count in (("--agents", options.agents), ("--episodes", options.episodes), ("--pace", options.pace)):
        if count is not None and not count >= 1:
            raise ValueError(f"{flag} is {count}, but must be 1 or more.")
    for flag, given, games in (("--opponent", options.opponent, TURN_BASED), ("--gif", options.gif, REPLICAS)):
        if given and game not in games:
            raise ValueError(f"{game} has no {flag}. These games have: {', '.join(games)}.")
    if options.tiles is not None and (game != "Sorter" or options.tiles < 1):
        raise ValueError("--tiles is for Sorter, and must be 1 or more.")
    if options.as_group and not gym:
        raise ValueError(f"--as-group is for gym:ID, and {game} has its own groups or none.")
    if options.record and gym:
        raise ValueError(f"{game} has no expert to record. Choose a practice game, such as Balance.")


def _with_tiles(world: World, options: argparse.Namespace) -> World:
    if options.tiles:
        world.parameters.setdefault("num_tiles", lambda: options.tiles)
    return world


def _make_scene(game: str, world: World, options: argparse.Namespace) -> Scene:
    if options.opponent:
        return TurnScene(TURN_BASED[game], world, options.agents, options.opponent)
    if game in GAMES:
        return GAMES[game](world, options.agents)
    return GymCopies(game, world, options.agents or GYM_AGENTS, options.as_group)


def _play_and_report(turns: Iterator[int], world: World, options: argparse.Namespace) -> bool:
    """Plays the game and writes any report, timing from the first action to the last.

    Returns whether the game chose to quit.
    """
    steps = exchanges = episodes = 0
    first = last = first_clock = slept = 0.0
    score = math.nan
    finished = False
    for acted in turns:
        last = time.perf_counter()
        if not exchanges:
            first = last
            first_clock = time.time()
        steps += acted
        exchanges += 1
        new_episodes = len(world.returns) - min(episodes, SCORE_WINDOW)
        if new_episodes > 0:
            episodes += new_episodes
            del world.returns[:-SCORE_WINDOW]
            score = sum(world.returns) / len(world.returns)
        reached = episodes >= SCORE_WINDOW and score >= options.quit_at_return
        finished = reached or steps >= options.quit_at_steps or last - first >= options.quit_at_seconds
        if finished:
            break
        if options.sleep:
            time.sleep(options.sleep / 1000)
            slept += time.perf_counter() - last
    if options.report:
        report = {
            "steps": steps,
            "exchanges": exchanges,
            "episodes": episodes,
            "recent_return": None if math.isnan(score) else score,
            "first_action_at": first_clock,
            "seconds": last - first,
            "seconds_asleep": slept,
        }
        Path(options.report.replace("{port}", str(options.mlagents_port))).write_text(json.dumps(report))
    return finished
