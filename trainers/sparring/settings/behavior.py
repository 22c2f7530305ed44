"""The settings of one behavior."""

from collections.abc import Iterator
from typing import Literal

import attrs
from attrs import Factory

from sparring.settings.algorithms import Hyperparameters, hyperparameters_of
from sparring.settings.block import Block
from sparring.settings.fields import REQUIRED, Section, setting
from sparring.settings.network import NetworkSettings
from sparring.settings.rewards import PartSettings
from sparring.settings.transfer import TransferSettings

AUTO = "auto"
Patience = int | Literal["auto"] | None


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
