"""How random DAC's policy is asked to be: the highest of what exploration, luck and self-play each call for."""

from sparring.learning.dac import self_play
from sparring.learning.dac.exploration import Schedule
from sparring.learning.dac.reward_scale import LARGEST_RETURN

POLICY_KEPT = 0.9
"""The share of its log-probabilities that a discrete policy keeps. The rest scales its final temperature."""
_ERRORS_OF_CHOICES, _ERRORS_OF_NUMBERS = 3, 5
"""The least temperatures, in standard errors of the mean return. So where luck hides what is best, as in a blind
search, the policy stays random, and where nothing does it becomes precise."""
_EXPLORING_NUMBERS = 0.6
"""The temperature of continuous actions while no reward has been found, as a share of that of choices."""


def temperatures(temperature: float, now: Schedule, standard_error: float, entropy_weight: float) -> dict[str, float]:
    """Returns the discrete policy's `temperature` and what it has `kept`, and the continuous one's `least_alpha`.

    `entropy_weight` is self-play's, or 0.
    """
    kept = self_play.policy_kept(POLICY_KEPT, entropy_weight)
    of_rivals, explored = LARGEST_RETURN * entropy_weight, temperature * now.temperature_factor
    return {
        "temperature": max(explored, max(of_rivals, _ERRORS_OF_CHOICES * standard_error) / (1 - kept)),
        "kept": kept,
        "least_alpha": max(
            of_rivals, _ERRORS_OF_NUMBERS * standard_error, _EXPLORING_NUMBERS * explored * now.strength
        ),
    }
