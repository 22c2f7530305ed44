"""Tries each thing that training needs of this machine."""

import platform
import socket
import tempfile
from collections.abc import Callable, Iterator
from functools import partial
from importlib.metadata import PackageNotFoundError, version

from sparring.base.errors import SparringError
from sparring.settings.run import RunSettings
from sparring_envs import ActionSpec, BehaviorSpec, DimensionProperty, ObservationSpec, ObservationType, __version__
from sparring_envs.system import memory_bytes, usable_cores

_EXTRAS = {"gymnasium": "gym", "pettingzoo": "pettingzoo", "ray": "ray", "optuna": "tune", "huggingface_hub": "hub"}


def examine(settings: RunSettings) -> Iterator[tuple[bool, str]]:
    """Checks the installation. Yields whether each part is sound, and what there is to say of it."""
    yield True, f"Sparring {__version__}, Python {platform.python_version()}, {platform.system()} {platform.machine()}"
    yield True, f"{usable_cores()} cores, {memory_bytes() / 1e9:.0f} GB of memory"
    yield _attempt(partial(_learn_and_export, settings), "Install torch and onnxruntime again, in a new environment.")
    yield _attempt(partial(_listen, settings), "Close the other trainer, or train with a build.")
    yield _attempt(_write, "Work in another folder, or give learn a --results-dir.")
    yield True, "Extras: " + ", ".join(f"{extra} ({_version(package)})" for package, extra in _EXTRAS.items())


def _attempt(check: Callable[[], str], fix: str) -> tuple[bool, str]:
    try:
        return True, check()
    except Exception as error:
        return False, f"{str(error).rstrip('.')}." + ("" if isinstance(error, SparringError) else f" {fix}")


def _learn_and_export(settings: RunSettings) -> str:
    import onnxruntime
    import torch

    from sparring.networks.actor import Actor
    from sparring.networks.adam import Adam
    from sparring.networks.devices import choose_device
    from sparring.onnx.unity.model import export_model
    from sparring.settings.network import NetworkSettings

    device = choose_device(settings.torch_settings.device)
    sensor = ObservationSpec((2,), (DimensionProperty.NONE,), ObservationType.DEFAULT, "")
    actor = Actor(BehaviorSpec([sensor], ActionSpec(0, (2,))), NetworkSettings()).to(device)
    Adam({"actor": actor}).step(actor([torch.ones(1, 2, device=device)], None)[0].entropy().sum(), 1e-3)
    onnxruntime.InferenceSession(export_model(actor, "inference_engine"), providers=["CPUExecutionProvider"])
    return f"torch {torch.__version__} takes a gradient step on {device}, and the model exports"


def _listen(settings: RunSettings) -> str:
    import grpc

    port = settings.env_settings.editor_port
    if settings.env_settings.env_path is None:
        try:
            socket.create_server(("127.0.0.1", port)).close()
        except OSError as error:
            raise OSError(f"The Editor's port {port} cannot be opened: {error.strerror}") from None
    port_note = "" if settings.env_settings.env_path else f", and the Editor's port {port} is free"
    return f"gRPC {grpc.__version__}{port_note}"


def _write() -> str:
    try:
        tempfile.TemporaryFile(dir=".").close()
    except OSError as error:
        raise OSError(f"This folder cannot be written: {error.strerror}") from None
    return "This folder can hold results"


def _version(package: str) -> str:
    try:
        return f"{package} {version(package)}"
    except PackageNotFoundError:
        return "not installed"
