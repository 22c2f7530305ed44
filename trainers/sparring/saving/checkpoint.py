"""The checkpoint format: a `torch.save` of tensors and plain data, which loads without running any code.

ARCHITECTURE.md describes it. A change of layout needs a module in `migrations/`, and a fixture.
"""

import io
import zipfile
from pathlib import Path
from typing import Any

import attrs
import numpy as np
import torch

from sparring.base.errors import SparringError
from sparring.base.files import require_within
from sparring.base.state import Weights, copy_state
from sparring.base.text import printable
from sparring.networks.manner import PLAIN, Manner
from sparring.networks.weighing import Weighing, weighing_of
from sparring.saving.migrations import FORMAT_VERSION, migrate
from sparring.settings.rewards import PartSettings
from sparring_envs import ActionSpec, BehaviorSpec, DimensionProperty, ObservationSpec, ObservationType

_MOST_GIB = 4
_ARRAY = "__array__"
_EXPORTED = {
    ".onnx": "an exported model, which cannot be trained further",
    ".nn": "a Barracuda model from ML-Agents' TensorFlow trainer, which only Unity can run",
}


class DamagedCheckpoint(SparringError):
    """Raised for a file that is corrupt, or is no checkpoint."""


@attrs.frozen
class Score:
    """How well the weights of a best checkpoint or a snapshot have played."""

    measure: str
    value: float
    episodes: int
    lessons: dict[str, int]
    margin: float = 0
    """How much of `value` may be luck."""
    inherited: bool = False
    """It was earned in the run that this one started from."""
    measured: bool = False
    """These very weights have earned it. Otherwise it is what training returned around their step."""
    estimated: bool = False
    """It was interpolated between its neighbours'."""

    def compares_with(self, other: "Score") -> bool:
        return (self.measure, self.lessons, self.inherited) == (other.measure, other.lessons, other.inherited)


_RECORDS = {"score": Score, "manner": Manner, "manner_score": Score}


@attrs.frozen(kw_only=True)
class Checkpoint:
    """A checkpoint holds all that is needed to resume or export one behavior."""

    behavior: str
    spec: BehaviorSpec
    settings: dict[str, Any]
    """The behavior's block, with every key."""
    package_version: str
    step: int
    learned: Weights
    """Every network and optimizer. The first word of a key names its part, such as `actor`."""
    progress: dict[str, Any] = attrs.Factory(dict)
    """The rest of the behavior's state."""
    shared: dict[str, Any] = attrs.Factory(dict)
    """What the run's behaviors share: lessons and opponents. The highest `serial` is the newest."""
    score: Score | None = None
    """Its score as it was trained, which is in the plain manner."""
    manner: Manner = PLAIN
    manner_score: Score | None = None
    """What it has earned in its `manner` and with its `dials`, if that was measured."""
    dials: dict[str, float] = attrs.Factory(dict)
    """The positions of the dials that are fixed in its model, by the name of a reward's part."""

    @property
    def weighing(self) -> Weighing | None:
        parts = self.settings.get("rewards") or {}
        return weighing_of(self.spec, {name: PartSettings(**each) for name, each in parts.items()})

    @property
    def keeps_limits(self) -> bool:
        """Returns whether it was seen to keep the limits on its rewards, if it has any."""
        return not ((weighing := self.weighing) and weighing.limits) or bool(self.progress.get("keeps_limits"))

    @property
    def earned(self) -> Score | None:
        """Returns the score that these weights earned in this manner and with these dials, if that was measured."""
        has_dials = bool((weighing := self.weighing) and weighing.has_dials)  # In training they are drawn.
        acts_as_trained = self.manner.choosing != "steady" and not self.manner.delay and not has_dials
        return self.manner_score or (self.score if acts_as_trained and self.score and self.score.measured else None)

    @property
    def score_value(self) -> float:
        """Returns its own score, or else the mean return of the episodes before it, or NaN if none had ended."""
        if self.score:
            return self.score.value
        recent = self.progress.get("scores", {}).get("recent")
        return float(np.mean(recent or np.nan))

    @property
    def is_finite(self) -> bool:
        return all(tensor.isfinite().all() for tensor in self.learned.values())

    @property
    def measure(self) -> str:
        """Returns what `score_value` measures, in words."""
        if not self.score:
            return "reward"
        where = " in the run that this one started from" if self.score.inherited else ""
        return self.score.measure + where

    def actor_only(self) -> "Checkpoint":
        """Returns the checkpoint as a snapshot, which can play but not be resumed."""
        learned = {key: each for key, each in self.learned.items() if key.startswith("actor.")}
        return attrs.evolve(self, learned=learned, progress={}, shared={})

    def metadata(self, run: Path) -> dict[str, str]:
        """Returns what an exported model says about where it came from."""
        depth = 2 if run.name.startswith("seed-") else 1
        name = "/".join(run.absolute().parts[-depth:])
        metadata = {"run": printable(name), "behavior": self.behavior, "step": str(self.step)}
        if self.earned:
            metadata |= {"score": f"{self.earned.value:.6g}", "measure": self.earned.measure}
        elif np.isfinite(self.score_value):
            metadata |= {"training_score": f"{self.score_value:.6g}", "measure": self.measure}
        if self.manner != PLAIN:
            metadata |= {key: str(each) for key, each in attrs.asdict(self.manner).items() if each}
        return metadata

    def without_experience(self) -> "Checkpoint":
        """Returns the checkpoint without its stored trajectories, which images can make hundreds of megabytes."""
        return attrs.evolve(self, progress=_without_tables(self.progress))

    def copy(self) -> "Checkpoint":
        """Returns a copy on the CPU that later learning cannot change."""
        return attrs.evolve(self, **{key: copy_state(getattr(self, key)) for key in ("learned", "progress", "shared")})

    def to_bytes(self) -> bytes:
        fields = attrs.asdict(self, recurse=False) | {"spec": _plain_spec(self.spec)}
        fields |= {key: attrs.asdict(getattr(self, key)) for key in _RECORDS if fields[key]}
        file = io.BytesIO()
        torch.save(_pack({"format_version": FORMAT_VERSION, **fields}), file)
        return file.getvalue()


@attrs.frozen
class MLAgentsCheckpoint:
    """A checkpoint that ML-Agents wrote.

    It holds neither shapes nor settings, so it can be converted only with the game at hand.
    """

    path: Path
    behavior: str
    step: int
    modules: dict[str, Any]


AnyCheckpoint = Checkpoint | MLAgentsCheckpoint


def read_checkpoint(path: Path) -> AnyCheckpoint:
    """Reads a checkpoint of Sparring's or ML-Agents' without running any code, and migrates an older format."""
    if kind := _EXPORTED.get(path.suffix.lower()):
        raise SparringError(f"{path} is {kind}. Use a .pt checkpoint, such as checkpoint.pt in the run's folder.")
    try:
        # torch does not look at its own checksums. And before 2.6, its reader of other formats could run code.
        require_within(path, path.stat().st_size, _MOST_GIB, "checkpoint")
        with path.open("rb") as file:
            if file.read(4) != b"PK\x03\x04":
                raise ValueError
            archive = zipfile.ZipFile(file)
            require_within(path, sum(each.file_size for each in archive.infolist()), _MOST_GIB, "checkpoint")
            if archive.testzip():
                raise ValueError
            if any(name.endswith("constants.pkl") for name in archive.namelist()):  # TorchScript, which is code.
                raise ValueError
        fields = dict(torch.load(path, map_location="cpu", weights_only=True))
    except SparringError:
        raise
    except (FileNotFoundError, IsADirectoryError, PermissionError) as error:
        raise SparringError(f"Cannot read the checkpoint {path}: {error.strerror}.") from None
    except Exception:
        raise DamagedCheckpoint(f"{path} is damaged, or is no checkpoint.") from None
    version = fields.pop("format_version", None)
    if isinstance(version, int) and version > FORMAT_VERSION:
        raise SparringError(f"{path} has format {version}, but this Sparring reads up to {FORMAT_VERSION}. Update it.")
    try:
        if version is None and "Policy" in fields:
            (step,) = fields["global_step"].values()
            return MLAgentsCheckpoint(path, path.absolute().parent.name, int(step), fields)
        fields = _unpack(fields) | {"spec": _read_spec(fields["spec"])}
        if version < 1 or not fields.keys() >= {"behavior", "settings", "step", "learned", "progress", "shared"}:
            raise ValueError
    except (KeyError, TypeError, ValueError, AttributeError):
        raise DamagedCheckpoint(f"{path} is not a checkpoint of Sparring's.") from None
    try:
        migrate(fields, version)
        return Checkpoint(**fields | {key: kind(**fields[key]) for key, kind in _RECORDS.items() if fields.get(key)})
    except Exception as error:
        raise SparringError(
            f"{path} is whole, but Sparring failed to read its format {version}: {error!r}. It is left as it is. "
            "Please report this."
        ) from error


def _without_tables(state: Any) -> Any:
    """Returns a state without trajectories. They are saved under the key `tables`, by whichever part holds them."""
    if not isinstance(state, dict):
        return state
    return {key: [] if key == "tables" else _without_tables(value) for key, value in state.items()}


def _pack(value: Any) -> Any:
    if isinstance(value, np.ndarray):
        return {_ARRAY: torch.from_numpy(np.ascontiguousarray(value))}
    if isinstance(value, dict):
        return {key: _pack(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_pack(item) for item in value]
    return value.item() if isinstance(value, np.generic) else value


def _unpack(value: Any) -> Any:
    if isinstance(value, dict):
        if isinstance(value.get(_ARRAY), torch.Tensor):
            return value[_ARRAY].numpy()
        return {key: _unpack(item) for key, item in value.items()}
    return [_unpack(item) for item in value] if isinstance(value, list) else value


def _plain_spec(spec: BehaviorSpec) -> dict[str, Any]:
    sensors = [
        {"shape": shape, "axes": [int(each) for each in axes], "type": kind.value, "name": name}
        for shape, axes, kind, name in spec.observation_specs
    ]
    return {"sensors": sensors, **spec.action_spec._asdict()}


def _read_spec(plain: dict[str, Any]) -> BehaviorSpec:
    sensors = []
    for each in plain["sensors"]:
        axes = tuple(map(DimensionProperty, each["axes"]))
        sensors.append(ObservationSpec(tuple(each["shape"]), axes, ObservationType(each["type"]), each["name"]))
    return BehaviorSpec(sensors, ActionSpec(plain["continuous_size"], tuple(plain["discrete_branches"])))
