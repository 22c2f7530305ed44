"""Format 4 had traces that remembered only rises, and a DAC with switches, whose critic could be a histogram.

A histogram stays in the checkpoint with its `critic.bins`, so that it exports the value that it always did.
`histogram.py` replaces it when training goes on.
"""

from typing import Any

import numpy as np
import torch

from sparring.base.state import Weights
from sparring.settings.retired import RETIRED_KEYS


def upgrade(fields: dict[str, Any]) -> None:
    settings, progress = fields["settings"], fields["progress"]
    settings["rewards"] = None
    for block in (settings, *settings["reward_signals"].values()):
        block["network_settings"]["rising_traces"] = block["network_settings"]["traces"]
        block["network_settings"]["entity_encode_type"] = "attention"
    if (score := fields.get("score")) and (mean := score.pop("mean", None)) is not None:  # Its value was a lower bound.
        score |= {"value": mean, "margin": mean - score["value"]}
    if fields["shared"]:
        fields["shared"]["curriculum"].setdefault("values", None)
        # The stored results are by team, and define a win differently.
        fields["shared"]["rating_matches"] = {"first_results": {}}
    if progress:  # A snapshot has none.
        progress.pop("provisional", None)
        progress |= {"awaits_rivals": False, "entropy": None} | progress
        _upgrade_scores(progress, fields["step"])
        for table in progress["learner"]["waiting"]["tables"]:
            table["exchange"] = -1 - np.arange(len(table["position"]))
    if settings["trainer_type"] == "dac":
        numbers = settings["hyperparameters"]
        if progress:
            _upgrade_critic(fields["learned"], numbers.get("critic") == "scalar")
            progress["learner"]["algorithm"] = _dac_state(progress["learner"]["algorithm"], fields["step"])
        settings["hyperparameters"] = {key: each for key, each in numbers.items() if key not in RETIRED_KEYS}


def _upgrade_scores(progress: dict[str, Any], step: int) -> None:
    scores = progress["scores"]
    scores.pop("at_progress")
    scores |= {"own_rewards": progress.pop("recent_rewards"), "shown_at": scores.pop("progress_at")}
    scores |= {"began_at": max(step - scores["played"], 0), "mean_length": 0.0, "history": np.zeros((0, 4))}
    scores.setdefault("random_rating", None)
    progress["judged_steps"] = 0


def _upgrade_critic(learned: Weights, is_scalar: bool) -> None:
    largest = learned["return_scale.largest"]
    learned.pop("return_scale.peaks", None)
    learned["return_scale.reached"], learned["return_scale.former"] = largest.clone(), largest.clone()
    learned["return_scale.top_rewards"] = torch.zeros(3, len(largest))
    learned["return_scale.top_exchanges"] = -1 - torch.arange(3)[:, None].repeat(1, len(largest))
    if not is_scalar:
        learned["critic.bins"] = torch.linspace(-5, 5, 51)


def _dac_state(old: dict[str, Any], step: int) -> dict[str, Any]:
    # A run that never explored is not to begin now.
    explored = old.get("exploration") or {"found": 10**6, "penalties": 0, "steps": step, "novelty": None}
    if novelty := explored["novelty"]:
        novelty["peaks"] = np.zeros((0, len(novelty["things"]["reach"])), np.float32)
    pace = {"required": old["required"], "allowed": old["allowed"], "peak_size": old["peak_replay_size"]}
    evidence = {"finds": explored["found"] + explored["penalties"] / 20, "steps": explored["steps"]}
    evidence |= {"former_finds": 0.0, "former_steps": 0, "largest_charge": 0.0, "began_skilled": False}
    return {
        "updates": old["updates"],
        "members": old.get("members", 1),
        "running_returns": old["running_returns"],
        "match_length": old.get("match_length", {"steps": 0.0, "endings": 0.0}),
        "pace": pace | {"agents": 1, "recent_steps": 0.0, "recent_updates": 0.0},
        "evidence": evidence | {"usual": np.zeros((0, 2)), "open": np.zeros((0, 3))},
        "novelty": novelty,
        "average": {"trained": []},
        "noise": 0.0,
        "replay_is_stale": False,
        "going_on": {"has_learned_before": False, "rules_have_changed": False, "settled_at": 0},
    }


def count_as_stored(counted: Any, stored: Any) -> None:
    """Puts the `stored` values of DAC's changed keys into a `counted` block, so that a search keeps its digest."""
    if not (counted and stored and counted["trainer_type"] == stored["trainer_type"] == "dac"):
        return
    changed = {
        "hyperparameters": ("critic", "exploration", *RETIRED_KEYS[1:]),
        "network_settings": ("normalize_sparse", "traces"),
    }
    for part, keys in changed.items():
        for key in keys:
            counted[part].pop(key, None)
            if (value := stored[part].get(key)) and value != "histogram":
                counted[part][key] = value
