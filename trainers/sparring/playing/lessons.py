"""The environment parameters that a model was trained with."""

from collections.abc import Iterable
from pathlib import Path

from sparring.curriculum import Curriculum
from sparring.saving.checkpoint import Checkpoint
from sparring.saving.logs import read_status
from sparring.settings.parameters import Sampler
from sparring.settings.run import RunSettings


def parameters_for(
    settings: RunSettings, seed: int, run: Path | None, checkpoints: Iterable[Checkpoint | None]
) -> dict[str, Sampler]:
    """Those of the checkpoints' lessons. An `.onnx` file has none, and gets the latest of the run that it lies in."""
    curriculum, shared = Curriculum(settings, seed), [each.shared for each in checkpoints if each]
    if shared:
        curriculum.load_state_dict(shared[0]["curriculum"])
    elif run:
        curriculum.skip_to(read_status(run, "lesson_num") or {})
    curriculum.announce(name for name, each in (settings.environment_parameters or {}).items() if each.curriculum[1:])
    return curriculum.parameters()
