"""What DAC does differently with weights that have learned before: in another run, or under other rules."""

from sparring.base.state import Stateful

_SETTLING_STEPS = 300
"""The gradient steps for which a policy from elsewhere is left alone, while the critic learns what it does here."""
_RETRY_SHARE, _RETRY_STEPS = 0.2, 400
"""After the rules change, this share of the choices is random, and falls to 0 in so many gradient steps."""


class GoingOn(Stateful):
    """Knows where the weights come from, and so when the policy learns, and how often it tries rejected choices."""

    saved = ("has_learned_before", "_rules_have_changed", "_settled_at")
    has_learned_before = _rules_have_changed = False
    _settled_at = 0

    def from_another_run(self, updates: int) -> None:
        self.has_learned_before, self._settled_at = True, updates + _SETTLING_STEPS

    def under_new_rules(self, updates: int) -> None:
        self.has_learned_before, self._rules_have_changed, self._settled_at = updates > 0, True, updates

    def has_settled(self, updates: int) -> bool:
        return updates >= self._settled_at

    def retry_share(self, updates: int, exploration: float) -> float:
        """Returns the share of random choices. Another run's weights retry choices only while rewards are rare."""
        left = min(max(1 - (updates - self._settled_at) / _RETRY_STEPS, 0), 1)
        return _RETRY_SHARE * left * (1 if self._rules_have_changed else exploration * self.has_learned_before)
