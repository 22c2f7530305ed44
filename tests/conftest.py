import gc
import os
import subprocess
from types import SimpleNamespace

import pytest
from hypothesis import HealthCheck, settings

import sparring  # noqa: F401  It turns telemetry off, before any test imports ONNX Runtime.
from support import warm
from support.samples import NAMED_FOLDER, SAMPLES
from support.side_by_side import free_ports

# scripts/stress/fuzz.py asks for many more examples, and for new ones on each run.
EXAMPLES = int(os.environ.get("SPARRING_FUZZ_EXAMPLES", 0))
settings.register_profile(
    "sparring",
    max_examples=EXAMPLES or 100,
    derandomize=not EXAMPLES,
    database=None,
    deadline=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("sparring")
os.environ.setdefault("OMP_NUM_THREADS", "1")


def pytest_configure():
    if NAMED_FOLDER and not SAMPLES.is_dir():
        raise pytest.UsageError(f"SPARRING_SAMPLES names {SAMPLES}, which is not a folder. Correct it, or unset it.")


def pytest_collection_finish():
    gc.freeze()  # Or each full collection would walk through all of torch.


@pytest.fixture(autouse=True)
def with_warm_players_and_jobs(request, monkeypatch):
    """The game side's own tests start their players for real."""
    if request.path.parent.name != "envs":
        monkeypatch.setattr(
            "sparring_envs.system.subprocess", SimpleNamespace(**vars(subprocess) | {"Popen": warm.popen})
        )


@pytest.fixture(autouse=True, scope="session")
def as_a_new_user(tmp_path_factory):
    """What the tests name is not trusted for whoever runs them."""
    os.environ["XDG_STATE_HOME"] = str(tmp_path_factory.mktemp("state"))


@pytest.fixture
def port():
    return free_ports(4)


@pytest.fixture(autouse=True)
def in_a_folder_of_its_own(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
