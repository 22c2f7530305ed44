"""Moves a run to and from the Hugging Face Hub.

Both ways, only models, checkpoints, curves and the behaviors' settings travel. So no log or local path leaves, and a
stranger's run names no program to start.
"""

import hashlib
import json
import logging
import re
import tempfile
import traceback
import unicodedata
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path, PurePosixPath, PureWindowsPath
from typing import Any

import attrs
import yaml

from sparring.base.errors import SparringError, listed
from sparring.base.files import PARTIAL, rename, write_for_user
from sparring.base.stored_run import CONFIGURATION, STATUS, why_no_checkpoint
from sparring.settings.block import Diagnostics, plain_block
from sparring.settings.legacy import convert_legacy
from sparring.settings.yaml_file import read_yaml
from sparring_envs.extras import import_extra

logger = logging.getLogger(__name__)

COMMIT_MESSAGE = "Upload a trained agent"
_CARD = "README.md"
_MANIFEST = "sparring-push.json"
"""In the repository: the SHA-256 of each file that a push wrote."""
_PULLED = (
    CONFIGURATION,
    "*.onnx",
    "*.nn",
    "*/*.pt",
    "*/*.onnx",
    "*/events.out.tfevents.*",
    "*/opponents.npz",
    STATUS.as_posix(),
)


def push(
    run: Path, repo_id: str, message: str = COMMIT_MESSAGE, private: bool = False, config_name: str = CONFIGURATION
) -> None:
    """Uploads a run's models, newest and best checkpoints, curves and settings, with a model card."""
    from sparring.saving.behavior_folder import BehaviorFolder
    from sparring.saving.choose import best_seed
    from sparring.saving.logs import read_status
    from sparring.stats.tensorboard import curves_as_events, read_curves, read_seconds

    run = best_seed(run)
    models = sorted([*run.glob("*.onnx"), *run.glob("*.nn")])
    if not models:
        raise SparringError(f"There is no model to upload. {why_no_checkpoint(run)}")
    if not (run / config_name).is_file():
        raise SparringError(f"{run} has no {config_name}. Name the folder of a run.")
    config = _shareable_config(run / config_name)
    files = {path.name: path.read_bytes() for path in models}
    files |= {CONFIGURATION: _as_yaml(config), "config.json": json.dumps(config, indent=2).encode()}
    files[_CARD] = model_card(repo_id, config, [path.stem for path in models]).encode()
    if lessons := read_status(run, "lesson_num"):  # A model has none of its own. The rest of that file names paths.
        entries = {name: {"lesson_num": int(each)} for name, each in lessons.items()}
        files[STATUS.as_posix()] = json.dumps(entries).encode()
    for folder in (each.parent for each in sorted(run.glob("*/checkpoint.pt"))):
        for path in filter(Path.exists, (folder / "checkpoint.pt", folder / f"{folder.name}-best.pt")):
            files[f"{folder.name}/{path.name}"] = _shareable_checkpoint(path)
        if (opponents := BehaviorFolder(folder).opponents).exists():
            files[f"{folder.name}/{opponents.name}"] = opponents.read_bytes()
        # The curves are written anew, since the event files hold the machine's name and the settings' paths.
        files[f"{folder.name}/events.out.tfevents.0.sparring"] = curves_as_events(
            read_curves(folder), read_seconds(folder)
        )
    with tempfile.TemporaryDirectory() as scratch, _client(repo_id) as hub:
        # False would override an organization whose default is private. An existing repository ignores the value.
        url = hub.create_repo(repo_id, private=private or None, exist_ok=True)
        if private and not hub.repo_info(url.repo_id).private:
            raise SparringError(
                f"{url} exists and is public, so nothing was uploaded. Make it private in its settings on the Hub, "
                "or choose another name."
            )
        revision = hub.repo_info(url.repo_id).sha
        present = hub.list_repo_files(url.repo_id, revision=revision)

        def read(name: str) -> bytes:
            return Path(hub.hf_hub_download(url.repo_id, name, revision=revision, local_dir=scratch)).read_bytes()

        files, stale = plan_commit(files, present, read)
        operations = [hub.CommitOperationAdd(name, content) for name, content in files.items()]
        operations += map(hub.CommitOperationDelete, stale)
        # With its parent named, the commit fails if someone has edited the repository meanwhile.
        hub.create_commit(url.repo_id, operations, commit_message=message, parent_commit=revision)
    logger.info("Uploaded %s to %s.", ", ".join(files), url)
    if stale:
        logger.info("Removed %s, which an earlier push wrote and this run does not have.", ", ".join(stale))
    if _CARD not in files:
        logger.info("The model card is kept, since it is not as a push wrote it. For a new one, delete %s.", _CARD)
    if others := [name for name in present if _is_pulled(name) and name not in (*files, *stale)]:
        logger.warning("The repository also has %s, which are kept. `pull` takes them with this run.", listed(others))


def plan_commit(
    files: Mapping[str, bytes], present: Collection[str], read: Callable[[str], bytes]
) -> tuple[dict[str, bytes], list[str]]:
    """Returns what to write to a repository that has the files `present`, and what to remove from it.

    An earlier push's files go, or its best model would pass for this run's. A file is a push's only while it has the
    content that the manifest gives. Any other is the user's, and so is a card that they have edited.
    """
    pushed: dict[str, str] = {}
    if _MANIFEST in present:
        manifest = read(_MANIFEST)
        with suppress(ValueError, TypeError):
            pushed = dict(json.loads(manifest))

    def is_as_pushed(name: str) -> bool:
        return name in pushed and pushed[name] == hashlib.sha256(read(name)).hexdigest()

    stale = [name for name in present if name not in files and _is_pulled(name) and is_as_pushed(name)]
    keeps_card = _CARD in present and not is_as_pushed(_CARD)
    written = {name: content for name, content in files.items() if not (name == _CARD and keeps_card)}
    digests = {name: hashlib.sha256(content).hexdigest() for name, content in written.items()}
    return written | {_MANIFEST: json.dumps(digests, indent=2).encode()}, stale


def pull(repo_id: str, run: Path) -> None:
    """Downloads a run into a new folder, which appears whole or not at all."""
    import torch

    from sparring.saving.checkpoint import DamagedCheckpoint

    if torch.__version__ < "2.10":
        raise SparringError(f"torch {torch.__version__} cannot safely open a stranger's checkpoint. Update it to 2.10.")
    if run.exists():
        raise SparringError(f"{run} exists, and is left as it is. Choose another folder or name.")
    try:
        run.parent.mkdir(parents=True, exist_ok=True)
        scratch = tempfile.TemporaryDirectory(PARTIAL, dir=run.parent)
    except OSError as error:
        raise SparringError(f"Cannot write in {run.parent}: {error.strerror}. Choose another folder.") from None
    with scratch, _client(repo_id) as hub:
        revision = hub.repo_info(repo_id).sha  # A push meanwhile must not give a mixed run.
        names = list(filter(_is_pulled, hub.list_repo_files(repo_id, revision=revision)))
        if not any(name.endswith((".onnx", ".pt", ".nn")) for name in names):
            raise SparringError(f"{repo_id} has no model or checkpoint of an agent. Check its name.")
        for name in names:
            path = Path(hub.hf_hub_download(repo_id, name, revision=revision, local_dir=Path(scratch.name, "download")))
            try:
                if name == CONFIGURATION:
                    content = _as_yaml(_shareable_config(path))
                else:
                    content = _shareable_checkpoint(path) if name.endswith(".pt") else path.read_bytes()
            except DamagedCheckpoint:
                logger.warning("%s is damaged, or is no checkpoint, and is left out.", name)
                continue
            write_for_user(Path(scratch.name, "run", name), content)
        rename(Path(scratch.name, "run"), run)
    logger.info("Downloaded %s to %s. It names no game, so give --env or press Play.", repo_id, run)


@contextmanager
def _client(repo_id: str) -> Iterator[Any]:
    """Gives `huggingface_hub`, and turns its errors into short messages."""
    hub = import_extra("huggingface_hub", "hub")
    try:
        yield hub
    except Exception as error:
        # Its stores of large files raise built-in errors, so the library is known by where they came from.
        modules = (frame.f_globals["__name__"] for frame, _ in traceback.walk_tb(error.__traceback__))
        if not any(each.startswith("huggingface_hub") for each in modules):
            raise
        cause = " ".join(f"{error} {error.__cause__ or ''}".split())
        raise SparringError(
            f"The Hub did not take or give {repo_id}: {cause[:400]}\nCheck the name, which is "
            "USER/NAME, and the network. To upload, or for a private run, log in first: hf auth login"
        ) from error


def _is_pulled(name: str) -> bool:
    """Says whether a repository's file matches `_PULLED`, and has a path that stays inside the run's folder."""
    path = PurePosixPath(name)
    if set(name) & set("\\:") or path.is_absolute() or any(each.startswith(".") for each in path.parts):
        return False
    return any(path.match(each) and len(path.parts) == each.count("/") + 1 for each in _PULLED)


def _shareable_config(path: Path) -> dict[str, Any]:
    """Returns what a configuration says about learning. What it says about the machine and the game is left out."""
    diagnostics = Diagnostics()
    written = plain_block(convert_legacy(read_yaml(path, diagnostics), diagnostics))
    diagnostics.report()
    kept = {
        key: written[key] for key in ("default_settings", "behaviors", "environment_parameters") if written.get(key)
    }
    if kept.keys() <= {"environment_parameters"}:
        return kept | {"default_settings": {}}
    return _shareable(_typed(kept))


def _shareable_checkpoint(path: Path) -> bytes:
    from sparring.saving.checkpoint import Checkpoint, read_checkpoint

    checkpoint = read_checkpoint(path)
    if not isinstance(checkpoint, Checkpoint):
        return path.read_bytes()  # Those of ML-Agents hold only tensors.
    return attrs.evolve(checkpoint.without_experience(), settings=_shareable(checkpoint.settings)).to_bytes()


def _shareable(settings: Any) -> Any:
    """Cuts the paths in settings to their files' names."""
    if not isinstance(settings, dict):
        return settings
    kept = {key: _shareable(value) for key, value in settings.items()}
    if isinstance(kept.get("demo_path"), str):
        kept["demo_path"] = PureWindowsPath(kept["demo_path"]).name
    if isinstance(kept.get("init_path"), str):
        kept["init_path"] = None
    return kept


def _typed(value: Any) -> Any:
    """Turns text that is a number or a truth value in JSON back into one, for the Hub's readers."""
    if isinstance(value, dict):
        return {key: each if key == "name" else _typed(each) for key, each in value.items()}
    if isinstance(value, list):
        return list(map(_typed, value))
    try:
        parsed = json.loads(value)
    except (ValueError, TypeError):
        return value
    return parsed if isinstance(parsed, int | float) else value


def _as_yaml(config: dict[str, Any]) -> bytes:
    return yaml.safe_dump(config, sort_keys=False, allow_unicode=True).encode()


def model_card(repo_id: str, config: dict[str, Any], models: list[str]) -> str:
    """Returns the model card. The Deep RL course finds an agent by the library and the tag `ML-Agents-<behavior>`."""
    behaviors = config.get("behaviors") or {}
    name = _plain_name(next((each for each in behaviors if each in models), min(models, key=len)))
    title = name.replace("_", r"\_")
    tags = [name, "deep-reinforcement-learning", "reinforcement-learning", f"ML-Agents-{name}"]
    return (
        f"---\n{_as_yaml({'library_name': 'ml-agents', 'tags': tags}).decode()}---\n\n# {title}\n\n"
        f"An agent for Unity ML-Agents. In Unity, drag an `.onnx` file onto the agent's Model "
        f"field. To train it further with Sparring:\n\n```sh\nsparring pull {repo_id} --run-id NAME\n"
        "learn --run-id NAME --resume --env YOUR_BUILD\n```\n"
    )


def _plain_name(behavior: str) -> str:
    """Returns a name's words, in any script. Other signs could be Markdown, HTML, a link or a direction mark."""
    kept = "".join(each if unicodedata.category(each)[0] in "LMN" or each in "_-" else " " for each in behavior)
    return re.sub("-{2,}", "-", " ".join(kept.split())) or "Agent"
