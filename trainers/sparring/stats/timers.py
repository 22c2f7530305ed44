"""Where the main loop's time goes."""

import time
from collections import Counter, defaultdict
from collections.abc import Mapping
from typing import Any

from sparring.settings.run import RunSettings

PARTS = ("waiting", "decoding", "acting", "recording", "learning", "saving")
"""Start-up, and the time between Stop and Play, are booked as `starting`, which is left out of the shares."""


class Timers:
    """Times the main loop's parts. Each `lap` books the time since the one before, so they add up to the whole."""

    def __init__(self) -> None:
        self.seconds: dict[str, float] = defaultdict(float)
        self._counts: Counter[str] = Counter()
        self._started = self._last = time.perf_counter()

    @property
    def elapsed(self) -> float:
        return time.perf_counter() - self._started

    def lap(self, name: str) -> None:
        """Adds the time since the last lap to the part `name`."""
        now = time.perf_counter()
        self.seconds[name] += now - self._last
        self._counts[name] += 1
        self._last = now

    def shares(self, since: Mapping[str, float] | None = None) -> dict[str, float]:
        """Returns each part's share of the time. `since` is an earlier copy of `seconds`."""
        spent = {name: self.seconds.get(name, 0) - (since or {}).get(name, 0) for name in PARTS}
        return {name: seconds / (sum(spent.values()) or 1) for name, seconds in spent.items()}

    def tree(self) -> dict[str, Any]:
        """Returns the times in the form of ML-Agents' timers.json."""
        children = {
            name: {"total": seconds, "count": self._counts[name], "self": seconds}
            for name, seconds in self.seconds.items()
        }
        return {"total": sum(self.seconds.values()), "count": 1, "self": 0.0, "children": children}


def explain_time(shares: Mapping[str, float], settings: RunSettings) -> str:
    """Describes the shares of the time in words, with the one change that would help most."""
    env = settings.env_settings
    threaded = all(each.threaded for each in settings.behaviors.values())
    if shares["saving"] > 0.2:
        advice = "Saving is a large part: raise checkpoint_interval."
    elif shares["waiting"] > 0.5 and env.env_path is None:
        advice = "The game is the limit: train with a build (--env), and several copies of it (--num-envs 4)."
    elif shares["waiting"] > 0.5:
        advice = f"The game is the limit: try --num-envs {max(4, 2 * env.num_envs)}, if there are cores to spare."
    elif shares["learning"] > 0.5 and any(each.hyperparameters.floating for each in settings.behaviors.values()):
        advice = "Learning is the limit, so a faster game would gain little. A smaller network is quicker."
    elif shares["learning"] > 0.5:
        overlap = "threaded: true, " if not threaded and shares["waiting"] > 0.15 else ""
        # A replay's gradient steps go by the agents' steps, so larger minibatches would only cost more.
        replays = any(each.hyperparameters.off_policy for each in settings.behaviors.values())
        fewer = "a higher steps_per_update" if replays else "a larger batch_size"
        advice = f"Learning is the limit: try {overlap}{fewer}, a smaller network or a GPU."
    else:
        advice = "Each exchange has a fixed cost: more agents in one scene make better use of it."
    parts = ", ".join(f"{share:.0%} {name}" for name, share in shares.items())
    return f"The time went to: {parts.replace('waiting', 'waiting for the game')}. {advice}"
