"""The return that counts as having learned a practice game, and the steps that a trainer takes to it."""

import yaml

from sparring_envs.practice.catalog import best_return, random_return
from support.samples import ROOT
from support.side_by_side import train


def read_config(case):
    return yaml.safe_load((ROOT / "config" / f"{case}.yaml").read_text())


def target_of(game):
    worst, best = random_return(game), best_return(game)
    return round(worst + 0.9 * (best - worst), 3)


def steps_to_target(trainer, game, config, target, seeds=(1, 2, 3)):
    """Per seed, the steps and seconds that it took. The steps are None if `max_steps` came first."""
    runs = []
    for seed in seeds:
        (report,), _ = train(trainer, config, ["--game", game, "--quit-at-return", target], seed)
        reached = report["episodes"] >= 50 and report["recent_return"] >= target
        runs.append({"steps": report["steps"] if reached else None, "seconds": round(report["seconds"])})
    return runs
