"""Trains with each fix that can change learning, and with ML-Agents' form of it patched back in.

    python -m scripts.measure.fixes [FIX ...] [--seeds N]

It prints the steps to the target return of tests/support/targets.py. results/fixes.md has the results.
"""

import argparse
import os
import sys
import tempfile
from pathlib import Path

import numpy as np
import torch

from sparring.cli import learn
from sparring.learning.algorithms.sac import SAC
from sparring.learning.rewards import expert
from sparring.learning.rewards.cloning import Cloning
from sparring.learning.rewards.gail import GAIL
from sparring_envs import ActionTuple
from sparring_envs.practice.catalog import record_expert
from support.peer_steps import median_steps
from support.samples import ROOT
from support.side_by_side import SPARRING
from support.targets import read_config, steps_to_target, target_of


def hybrid_entropy_sign():
    """The V target adds the continuous actions' log-probability, where it should subtract it."""
    fixed = SAC.value_target

    def old(self, q, log_prob):
        return fixed(self, q, torch.cat((-log_prob[:, :1], log_prob[:, 1:]), 1))

    SAC.value_target = old


def hybrid_double_q():
    """The policy's loss counts Q twice, and sums over the branches."""

    def old(self, q, log_prob):
        branches = log_prob.shape[1] - 1
        return (log_prob * self.log_alpha[0].detach().exp()).sum(1) - 2 * branches * q.mean(1)

    SAC.policy_loss = old


def cloning_scale():
    """An unbounded sample is compared with the expert's action."""
    Cloning.predicted = lambda self, gaussian: gaussian.sample(self._random.normal(gaussian.mean))


def demo_pairing():
    """Each observation goes with the action before it."""
    as_one_table = expert._one_table

    def old(file, demo, spec):
        late = (
            np.roll(part * demo.is_step[:, None], 1, axis=0)
            for part in (demo.actions.continuous, demo.actions.discrete)
        )
        return as_one_table(file, demo._replace(actions=ActionTuple(*late)), spec)

    expert._one_table = old


def gail_penalty():
    """The gradient penalty sees only the first observation."""

    def old(self, inputs):
        (gradient,) = torch.autograd.grad(self._estimate(self._encode(inputs)).sum(), inputs[0], create_graph=True)
        return (gradient.square().sum(1) + 1e-7).sqrt()

    GAIL.gradient_norm = old


def with_cloning(block, demo):
    block["behavioral_cloning"] = {"demo_path": demo, "strength": 1.0}


def with_gail_alone(block, demo):
    """With the game's reward, GAIL would hardly matter. Balance's episodes are meant to be long, as GAIL likes."""
    block["reward_signals"] = {"gail": {"demo_path": demo, "use_actions": True, "gamma": 0.9, "learning_rate": 0.001}}


FIXES = {
    "entropy-sign": (hybrid_entropy_sign, "sac/Rover", None),
    "double-q": (hybrid_double_q, "sac/Rover", None),
    "action-scale": (cloning_scale, "Rover", with_cloning),
    "demo-pairing": (demo_pairing, "Rover", with_cloning),
    "gail-penalty": (gail_penalty, "Balance", with_gail_alone),
}


def compare(name, seeds):
    _, case, change = FIXES[name]
    game, config = case.rpartition("/")[2], read_config(case)
    with tempfile.TemporaryDirectory() as scratch:
        if change:
            record_expert(game, Path(scratch, "expert.demo"), 200 if game == "Rover" else 20)
            change(config["behaviors"][game], f"{scratch}/expert.demo")
        os.environ["PYTHONPATH"] = str(ROOT)  # The trainer starts in another folder.
        old = [sys.executable, "-m", "scripts.measure.fixes", "--old", name]
        forms = {"fixed": (SPARRING, config), "old": (old, config)}
        if name == "double-q":
            # Counting Q twice should be much the same as halving the temperature.
            forms["fixed, with half the init_entcoef"] = SPARRING, (cooler := read_config(case))
            cooler["behaviors"][game]["hyperparameters"]["init_entcoef"] /= 2
        for form, (trainer, settings) in forms.items():
            runs = steps_to_target(trainer, game, settings, target_of(game), range(1, seeds + 1))
            print(
                f"{name} on {case}, {form}: {[run['steps'] for run in runs]}, median {median_steps(runs)}", flush=True
            )


if __name__ == "__main__":
    if sys.argv[1:2] == ["--old"]:
        FIXES[sys.argv[2]][0]()
        learn.main(sys.argv[3:])
    else:
        parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
        parser.add_argument("fixes", nargs="*", metavar="FIX", help=f"any of {', '.join(FIXES)} (default: all)")
        parser.add_argument("--seeds", type=int, default=3, metavar="N")
        options = parser.parse_args()
        for fix in options.fixes or FIXES:
            compare(fix, options.seeds)
