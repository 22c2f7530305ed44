"""The settings of one behavior."""

import pkgutil
from collections.abc import Iterator, Mapping
from typing import Any, ClassVar, Literal

import attrs
from attrs import Factory

from sparring.base.errors import SparringError
from sparring.base.extensions import plug_in_trainer
from sparring.settings.block import Block
from sparring.settings.fields import REQUIRED, Section, setting
from sparring.settings.rewards import PartSettings

AUTO = "auto"
Schedule = Literal["linear", "constant"]
Patience = int | Literal["auto"] | None
Activation = Literal["swish", "relu", "leaky_relu", "elu", "tanh", "gelu"]
VisualEncoder = Literal["simple", "nature_cnn", "resnet", "match3", "fully_connected", "keypoints", "polar"]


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


@attrs.frozen(kw_only=True)
class MemorySettings(Section):
    """The settings of a network's LSTM."""

    lenient = True

    sequence_length: int = setting(64, "Consecutive steps that the memory learns from at once.", least=1)
    memory_size: int = setting(128, "The numbers that the memory holds. It must be even.", least=2)

    def mistakes(self) -> Iterator[tuple[str, str]]:
        if self.memory_size % 2:
            yield ("memory_size", f"{self.memory_size} is odd, but it has two halves. Use {self.memory_size + 1}.")


@attrs.frozen(kw_only=True)
class NetworkSettings(Section):
    """The architecture of a network: its encoders, hidden layers and memory."""

    lenient = True

    normalize: bool = setting(False, "Standardise vector observations by their running mean and deviation.")
    normalize_all: bool = setting(
        False, "With `normalize`: standardise images too, and cope with observations of any scale."
    )
    normalize_sparse: bool | None = setting(
        None, "With `normalize`: do not magnify values that are rarely set, such as a ray's tags. Default: on for DAC."
    )
    hidden_units: int | tuple[int, ...] = setting(128, "The layers' width, or a list of widths.", least=1)
    num_layers: int = setting(2, "Hidden layers. Unused when `hidden_units` is a list.", least=0, most=1000)
    vis_encode_type: VisualEncoder = setting("simple", "The kind of network that reads cameras and grids.")
    entity_encode_type: Literal["attention", "pooling"] = setting("attention", "The network that reads Buffer Sensors.")
    memory: MemorySettings | None = setting(
        None, "Adds a learned memory (an LSTM). Under `auto`, `memory: auto` adds one only if `traces` cannot serve."
    )
    traces: bool | None = setting(
        None,
        "A simple memory, for DAC without `memory`: the agent also sees each vector's recent highs and lows, and a "
        "short vector's last change. Default: on where the observations suit it.",
    )
    rising_traces: bool | None = setting(
        None, "The traces remember only rises above 0, as in runs of Sparring 0.4. Such a run sets it. Leave it out."
    )
    goal_conditioning_type: Literal["hyper", "scale", "none"] = setting(
        "hyper", "How goal signals steer the network. `scale` multiplies the features that it finds in images."
    )
    deterministic: bool = setting(False, "Always take the most likely action, in training too.")
    activation: Activation = setting("swish", "The hidden layers' activation.")
    layer_norm: bool = setting(False, "Standardise each hidden layer's output, which steadies learning.")
    encoders: dict[str, str] = setting(Factory(dict), "Your own encoders, each as `SENSOR: module:Class`.")
    scrambled_images: tuple[int, ...] = setting(
        (),
        "The numbers of the sensors that ML-Agents trained on with scrambled pixels. An imported run sets it.",
        least=0,
    )
    dimmed_images: tuple[int, ...] = setting(
        (),
        "The numbers of the grids that were trained on at a third of their value. An imported or older run sets it.",
        least=0,
    )

    @property
    def widths(self) -> tuple[int, ...]:
        """Returns the width of each hidden layer. There is always at least one."""
        if isinstance(self.hidden_units, tuple):
            return self.hidden_units
        return (self.hidden_units,) * max(self.num_layers, 1)

    @property
    def sequence_length(self) -> int:
        return self.memory.sequence_length if self.memory else 1


@attrs.frozen(kw_only=True)
class RewardSettings(Section):
    """The settings that every reward signal has."""

    gamma: float = setting(0.99, "How much a reward one step later is worth.", least=0, most=1)
    strength: float = setting(1.0, "Multiplies this reward.")
    network_settings: NetworkSettings = setting(
        Factory(NetworkSettings), "A learned reward's own network. It does not follow the behavior's."
    )


@attrs.frozen(kw_only=True)
class LearnedRewardSettings(RewardSettings):
    """The settings of a reward signal that trains a network of its own, such as curiosity."""

    learning_rate: float = setting(3e-4, "How far each gradient step moves this reward's network.", least=0)
    encoding_size: int | None = setting(None, "The old name of `network_settings.hidden_units`.", least=1)


@attrs.frozen(kw_only=True)
class RNDSettings(LearnedRewardSettings):
    """The settings of the random network distillation (RND) reward."""

    learning_rate: float = setting(1e-4, "How far each gradient step moves this reward's network.", least=0)


@attrs.frozen(kw_only=True)
class GAILSettings(LearnedRewardSettings):
    """The settings of the GAIL reward, whose discriminator learns from demonstrations."""

    use_actions: bool = setting(False, "Imitate the expert's actions, not only where it goes.", shapes=True)
    use_vail: bool = setting(False, "Make it harder to tell the agent from the expert (VAIL).", shapes=True)
    demo_path: str = setting(REQUIRED, "A `.demo` file, or a folder of them.")


REWARD_SIGNALS: dict[str, type[RewardSettings]] = {
    "extrinsic": RewardSettings,
    "curiosity": LearnedRewardSettings,
    "rnd": RNDSettings,
    "gail": GAILSettings,
}


@attrs.frozen(kw_only=True)
class CloningSettings(Section):
    """The settings of behavioral cloning from demonstrations."""

    lenient = True

    demo_path: str = setting(REQUIRED, "A `.demo` file, or a folder of them.")
    steps: int = setting(0, "Steps over which cloning fades out. 0 keeps it on.", least=0)
    strength: float = setting(1.0, "Cloning's rate as a share of `learning_rate`.", least=0)
    samples_per_update: int = setting(0, "The most recorded steps in one pass. 0 takes all.", least=0)
    num_epoch: int | None = setting(None, "Passes over the recordings after each update. Default: 3.", least=0)
    batch_size: int | None = setting(None, "Recorded steps in one gradient step. Default: the trainer's.", least=0)


@attrs.frozen(kw_only=True)
class SelfPlaySettings(Section):
    """The settings of self-play: snapshots, opponents and the first Elo rating."""

    lenient = True

    save_steps: int = setting(20000, "Steps between the snapshots that are kept as opponents.", least=1)
    team_change: int = setting(
        Factory(lambda self: 5 * self.save_steps, takes_self=True),
        "Steps that one team learns before the next one does. Default: 5 times `save_steps`.",
        least=1,
    )
    swap_steps: int = setting(2000, "The opponents' steps between changes of opponent.", least=1)
    window: int = setting(10, "How many of the latest snapshots to keep as opponents.", least=1)
    play_against_latest_model_ratio: float = setting(0.5, "The chance of facing the newest policy.")
    initial_elo: float = setting(1200.0, "The first rating. With `all_seats`, it is that of random play.")
    all_seats: bool = setting(
        False, "The newest policy plays and learns for every team, except in the tenth of the matches that rate it."
    )


@attrs.frozen(kw_only=True)
class StopSettings(Section):
    """The rules for stopping a behavior's training early."""

    reward: float | None = setting(None, "Stop once the last 100 episodes average this, in the last lesson.")
    minutes: float | None = setting(None, "Stop after this long. A resume starts the clock again.", above=0)
    patience: Patience = setting(
        None, "Stop after this many steps without a higher score. `auto` goes by how long progress took.", least=1
    )


@attrs.frozen(kw_only=True)
class ListChange(Section):
    """Where a list, such as a vector's values, has gained or lost entries. Places count from 0."""

    inserted: tuple[int, ...] = setting((), "The places of the new entries, in the game as it is now.", least=0)
    removed: tuple[int, ...] = setting((), "The places that the removed entries had before.", least=0)


@attrs.frozen(kw_only=True)
class SensorChange(ListChange):
    """How one sensor has changed. In a stacked sensor, places count within one frame."""

    was: str | None = setting(None, "The sensor's old name or number.")
    new: bool = setting(False, "It is none of the old sensors, whatever its shape.")
    tags: tuple[int, ...] = setting((), "For a ray sensor: how many Detectable Tags it had, and has.", least=0)
    alternating: tuple[bool, ...] = setting(
        (), "With `tags`: whether Alternating Ray Order was ticked, and is. Default: both."
    )
    frames: tuple[int, ...] = setting((), "How many frames it stacked, and stacks, if its name does not say.", least=1)

    def mistakes(self) -> Iterator[tuple[str, str]]:
        for key in ("tags", "frames"):
            if len(getattr(self, key)) not in (0, 2):
                yield key, "expected the number before and the number now, such as [2, 3]."
        if len(self.alternating) not in (0, 2) or (self.alternating and not self.tags):
            yield "alternating", "expected two values, such as [true, false], and `tags` beside them."
        if self.new and self.was is not None:
            yield "new", "a sensor is either new, or was an old one. Remove one of `new` and `was`."
        if self.tags and (self.inserted or self.removed):
            yield "tags", "give either `tags`, or the places that are `inserted` and `removed`."


@attrs.frozen(kw_only=True)
class TransferSettings(Section):
    """What the shapes cannot tell about a change of the game, for a run that starts from another's weights."""

    sensors: dict[str, SensorChange] = setting(Factory(dict), "By the name or number that a sensor has now.")
    continuous_actions: ListChange = setting(Factory(ListChange), "Where continuous actions came or went.")
    branches: ListChange = setting(Factory(ListChange), "Where discrete branches came or went.")
    choices: dict[str, ListChange] = setting(Factory(dict), "By a branch's number now: where its choices came or went.")


@attrs.frozen(kw_only=True)
class BehaviorSettings(Section):
    """All settings of one behavior: its block under `behaviors`."""

    trainer_type: str = setting("ppo", "The algorithm: `auto`, `dac`, `ppo`, `sac`, `poca`, or a plug-in's name.")
    hyperparameters: Hyperparameters = setting(
        Factory(lambda self: (hyperparameters_of(self.trainer_type) or Hyperparameters)(), takes_self=True),
        "The algorithm's numbers. Under `auto`, the replay's `buffer_size` is called `replay_size`.",
    )
    checkpoint_interval: int = setting(500000, "Steps between checkpoints.", least=1)
    network_settings: NetworkSettings = setting(Factory(NetworkSettings), "The network's size, encoders and memory.")
    reward_signals: dict[str, RewardSettings] = setting(
        Factory(lambda: {"extrinsic": RewardSettings()}), "Any of `extrinsic`, `curiosity`, `rnd` and `gail`."
    )
    rewards: dict[str, PartSettings] | None = setting(None, "By name, how the parts of the game's reward count.")
    init_path: str | None = setting(None, "A checkpoint to start from.")
    transfer: TransferSettings | None = setting(None, "How the game has changed since the weights that it starts from.")
    keep_checkpoints: int = setting(5, "Numbered checkpoints to keep. 0 keeps all.")
    even_checkpoints: bool = setting(False, "Spread the kept checkpoints evenly over `max_steps`.")
    max_steps: int = setting(500000, "Agent steps to train for.", least=0)
    time_horizon: int = setting(64, "Steps of one agent that are gathered before they can be learned from.", least=1)
    summary_freq: int = setting(50000, "Steps between summaries: the console's lines and the curves' points.", least=1)
    threaded: bool = setting(False, "Learn in the background while the games go on.")
    self_play: SelfPlaySettings | None = setting(None, "Train against past versions of the policy.")
    behavioral_cloning: CloningSettings | None = setting(None, "Copy the actions in recorded play.")
    stop: StopSettings | None = setting(None, "Rules that end training before `max_steps`. Any one is enough.")

    @property
    def steps_between_checkpoints(self) -> int:
        if self.even_checkpoints and self.keep_checkpoints > 0:
            return max(self.max_steps // self.keep_checkpoints, 1)
        return self.checkpoint_interval

    @property
    def plays_all_seats(self) -> bool:
        return bool(self.self_play and self.self_play.all_seats)

    @property
    def awaits_groups(self) -> bool:
        """Says whether its critic will value each group as a whole, once agents join any. With an LSTM it cannot."""
        return self.hyperparameters.values_groups and not self.network_settings.memory

    def mistakes(self) -> Iterator[tuple[str, str]]:
        length = self.network_settings.sequence_length
        batch = self.hyperparameters.batch_size
        if length > batch:
            problem = f"sequence_length {length} is larger than batch_size {batch}."
            yield "network_settings", f"{problem} Raise batch_size, or lower memory's sequence_length."
        if self.network_settings.traces and (self.network_settings.memory or not self.hyperparameters.takes_traces):
            yield "network_settings", "`traces` is only for trainer_type dac, and not with `memory`. Remove it."
        if not self.reward_signals:
            yield "reward_signals", "there is no reward to learn from. Add `extrinsic: {}`."
        for name, part in (self.rewards or {}).items():
            if (part.dial or part.limit is not None) and self.trainer_type != "dac":
                yield "rewards", f"the limit or dial of {name!r} needs trainer_type: auto or dac. Or give it a weight."
            elif (part.dial or part.limit is not None) and name == "other":
                yield "rewards", "`other` can only have a weight. Name that part in the game's Rewards sensor."

    def doubts(self) -> Iterator[tuple[str, str]]:
        # Imitation alone is a common choice.
        if not self.reward_signals.keys() & {"extrinsic", "gail"}:
            yield "reward_signals", "without `extrinsic: {}` here, the game's own reward is ignored."


@attrs.frozen(kw_only=True)
class AutoSettings(BehaviorSettings):
    """A block with `trainer_type: auto`, before the game has shown what to choose. All but `written` may change."""

    written: Block = attrs.field(eq=False, repr=False)
    """The keys that the user gave."""
