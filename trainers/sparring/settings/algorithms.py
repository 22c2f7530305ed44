"""Each algorithm's hyperparameters, and the traits that the tools need to know of it."""

import pkgutil
from collections.abc import Iterator, Mapping
from typing import Any, ClassVar, Literal

import attrs
from attrs import Factory

from sparring.base.errors import SparringError
from sparring.base.extensions import plug_in_trainer
from sparring.settings.fields import Section, setting

Schedule = Literal["linear", "constant"]


@attrs.frozen(kw_only=True)
class Hyperparameters(Section):
    """An algorithm's hyperparameters, and the traits by which the rest of the trainer knows how to serve it."""

    algorithm: ClassVar[str]
    """A built-in algorithm's class, as `module:Class`. It is only named, since settings are read without torch."""
    squashed: ClassVar[bool] = False
    """Continuous actions are the tanh of a sample, whose deviation depends on the observation."""
    uses_groups: ClassVar[bool] = False
    """Rows name their groupmates, and an agent's return lasts until its group's episode ends."""
    off_policy: ClassVar[bool] = False
    """It learns from a replay buffer, so an update's worth of new steps is `batch_size`, not `buffer_size`."""
    behavior_defaults: ClassVar[Mapping[str, Any]] = {}
    """The keys of a behavior's block that have other defaults with this algorithm."""
    search_space: ClassVar[Mapping[str, Any]] = {}
    """What `tune` tries beside the learning rate and batch size, written as under the YAML's `search_space`."""
    patience: ClassVar[int] = 2_000_000
    """The steps without progress that `patience: auto` allows a run which may yet find more."""
    typical_steps: ClassVar[int] = 1_000_000
    """The steps that a task of middling difficulty takes."""
    takes_traces: ClassVar[bool] = False
    """It can learn with `network_settings.traces`, since its networks read observations through `Actor.prepare`."""
    values_groups: ClassVar[bool] = False
    """It gets what `uses_groups` describes, but only once an agent has been seen in a group."""
    exploration_key: ClassVar[str | None] = None
    """The hyperparameter to raise when the policy stops exploring too soon."""
    soft_values: ClassVar[bool] = False
    """Its value estimates include the bonus that `exploration_key` weighs."""

    batch_size: int = setting(1024, "Steps of experience that each gradient step learns from.", least=1)
    buffer_size: int = setting(10240, "Steps to gather before each update.", least=1)
    learning_rate: float = setting(3e-4, "How far each gradient step moves the weights.", least=0)
    learning_rate_schedule: Schedule = setting("linear", "`linear` lowers the rate to 1e-10 at `max_steps`.")

    @property
    def steps_ahead(self) -> int:
        """Returns how many steps games may play ahead of a learner that is busy: one update's worth."""
        return self.batch_size if self.off_policy else self.buffer_size

    @property
    def floating(self) -> bool:
        """Says whether, with `threaded`, a faster machine takes more gradient steps, so that no run repeats exactly."""
        return False

    def exploration_advice(self) -> str:
        """Returns what to change when the policy stops exploring too soon."""
        key = self.exploration_key
        return f"Raise {key}, or lower learning_rate" if key else "Lower learning_rate"

    def mistakes(self) -> Iterator[tuple[str, str]]:
        if self.buffer_size < self.batch_size:
            problem = f"{self.buffer_size} is smaller than batch_size {self.batch_size}, so nothing is learned."
            yield "buffer_size", f"{problem} Make it several times batch_size."

    def doubts(self) -> Iterator[tuple[str, str]]:
        for key, usual in (("learning_rate", "3e-4"), ("epsilon", "0.2")):
            if getattr(self, key, 0) > 1:
                yield key, f"{getattr(self, key):g} is far too high to learn with. A usual value is {usual}."


_AS_LEARNING_RATE = Factory(lambda self: self.learning_rate_schedule, takes_self=True)


@attrs.frozen(kw_only=True)
class OnPolicySettings(Hyperparameters):
    """The hyperparameters that PPO and POCA share."""

    exploration_key = "beta"
    search_space = {
        "buffer_size": [1024, 2048, 4096, 8192, 16384],
        "beta": {"low": 1e-4, "high": 2e-2, "log": True},
        "lambd": {"low": 0.8, "high": 0.99},
        "num_epoch": {"low": 3, "high": 8},
    }

    beta: float = setting(5e-3, "The bonus for acting randomly. Raise it to explore for longer.", least=0)
    epsilon: float = setting(0.2, "How far one update may change an action's probability.", least=0)
    lambd: float = setting(0.95, "Trust in real rewards (1) against the value estimate (0).", least=0, most=1)
    num_epoch: int = setting(3, "Passes over the buffer in one update.", least=1)
    beta_schedule: Schedule = setting(_AS_LEARNING_RATE, "`linear` lowers `beta` to 1e-5. Default: as the rate.")
    epsilon_schedule: Schedule = setting(_AS_LEARNING_RATE, "`linear` ends `epsilon` at 0.1. Default: as the rate.")
    init_std: float = setting(1.0, "The first spread of continuous actions, where 3 reaches their limits.", above=0)
    normalize_rewards: bool = setting(
        False, "Divide rewards by the largest return so far, so that their scale does not matter.", shapes=True
    )
    target_kl: float | None = setting(
        None,
        "Steer the learning rate so that one update changes the policy by about this much, such as 0.01.",
        above=0,
        shapes=True,
    )

    def exploration_advice(self) -> str:
        advice = super().exploration_advice()
        return advice if self.normalize_rewards else f"{advice}, and set normalize_rewards: true"


@attrs.frozen(kw_only=True)
class PPOSettings(OnPolicySettings):
    """The hyperparameters of PPO."""

    algorithm = "sparring.learning.algorithms.ppo:PPO"

    shared_critic: bool = setting(False, "Use one network both to act and to predict rewards.", shapes=True)


@attrs.frozen(kw_only=True)
class POCASettings(OnPolicySettings):
    """The hyperparameters of POCA, which trains groups of agents."""

    algorithm = "sparring.learning.algorithms.poca:POCA"
    uses_groups = True


@attrs.frozen(kw_only=True)
class SACSettings(Hyperparameters):
    """The hyperparameters of SAC and its replay buffer."""

    algorithm = "sparring.learning.algorithms.sac:SAC"
    squashed = True
    off_policy = True
    exploration_key = "init_entcoef"
    soft_values = True
    search_space = {
        "tau": {"low": 0.002, "high": 0.05, "log": True},
        "steps_per_update": {"low": 2, "high": 20, "log": True},
        "init_entcoef": {"low": 0.01, "high": 1, "log": True},
    }

    batch_size: int = setting(128, "Steps of experience that each gradient step learns from.", least=1)
    buffer_size: int = setting(50000, "Past steps that are kept to learn from again: the replay.", least=2)
    learning_rate_schedule: Schedule = setting("constant", "`linear` lowers the rate to 1e-10 at `max_steps`.")
    buffer_init_steps: int = setting(0, "Steps to gather before the first update.", least=0)
    tau: float = setting(0.005, "How fast the targets of learning follow the value network.", least=0, most=1)
    steps_per_update: float = setting(
        1.0, "Agent steps for each gradient step. A higher value learns less often.", above=0
    )
    save_replay_buffer: bool = setting(False, "Save the replay with each checkpoint, for resuming.")
    init_entcoef: float = setting(1.0, "The first weight of the bonus for acting randomly.", above=0)
    reward_signal_steps_per_update: float = setting(
        Factory(lambda self: self.steps_per_update, takes_self=True),
        "Agent steps for each step of a learned reward. Default: `steps_per_update`.",
        above=0,
    )


@attrs.frozen(kw_only=True)
class DACSettings(Hyperparameters):
    """The hyperparameters of DAC, the dueling actor-critic."""

    algorithm = "sparring.learning.dac.dac:DAC"
    squashed = True
    off_policy = True
    takes_traces = True
    values_groups = True
    patience = 200_000
    typical_steps = 150_000
    typical_speed = 1000
    """The agent steps a second that a laptop's CPU learns from, without images."""
    exploration_key = "temperature"
    search_space = {
        "tau": {"low": 0.01, "high": 0.1, "log": True},
        "n_step": {"low": 1, "high": 10},
        "temperature": {"low": 0.001, "high": 0.05, "log": True},
    }
    behavior_defaults = {
        "network_settings": {"normalize": True, "normalize_all": True, "layer_norm": True},
        "time_horizon": 16,
        "threaded": True,
    }

    batch_size: int = setting(256, "Steps of experience that each gradient step learns from.", least=1)
    buffer_size: int = setting(1_000_000, "Past steps kept to learn from (the replay), as memory allows.", least=2)
    learning_rate: float = setting(1e-3, "How far each gradient step moves the weights.", least=0)
    learning_rate_schedule: Schedule = setting("constant", "`linear` lowers the rate to 1e-10 at `max_steps`.")
    buffer_init_steps: int = setting(500, "Steps to gather before the first update.", least=0)
    steps_per_update: float | None = setting(
        None, "Agent steps for each gradient step. Default: chosen as it runs, and lower if the game is slow.", above=0
    )
    n_step: int = setting(5, "Real rewards in each target, before the critic's estimate takes over.", least=1, most=100)
    tau: float = setting(0.05, "How fast the targets of learning follow the critic.", least=0, most=1)
    temperature: float = setting(
        0.005, "How randomly discrete actions are chosen, and the upper limit of that for continuous ones.", above=0
    )
    critic_units: int = setting(256, "The width of the critic's two hidden layers.", least=2, shapes=True)
    exploration: float = setting(
        0.1, "The bonus for seeing new things until rewards are found, as a share of a return. 0 turns it off.", least=0
    )
    save_replay_buffer: bool = setting(True, "Save the replay with each checkpoint, for resuming.")
    demo_path: str | None = setting(None, "A `.demo` file, or a folder of them, that the replay starts with.")

    @property
    def floating(self) -> bool:
        return self.steps_per_update is None


HYPERPARAMETERS: dict[str, type[Hyperparameters]] = {
    "ppo": PPOSettings,
    "sac": SACSettings,
    "poca": POCASettings,
    "dac": DACSettings,
}


def algorithm_of(trainer_type: str) -> Any:
    """Returns a trainer's class, or None for a trainer that is neither built in nor installed."""
    kind = HYPERPARAMETERS.get(trainer_type)
    return pkgutil.resolve_name(kind.algorithm) if kind else plug_in_trainer(trainer_type)


def hyperparameters_of(trainer_type: str) -> type[Hyperparameters] | None:
    """Returns a trainer's hyperparameters class, or None for a trainer that is neither built in nor installed."""
    if trainer_type in HYPERPARAMETERS:
        return HYPERPARAMETERS[trainer_type]
    trainer = plug_in_trainer(trainer_type)
    if not trainer:
        return None
    kind = getattr(trainer, "hyperparameters", Hyperparameters)
    if not (isinstance(kind, type) and issubclass(kind, Hyperparameters)):
        raise SparringError(f"The plug-in {trainer_type!r} needs `hyperparameters`, a subclass of Hyperparameters.")
    return kind
