"""One run of an experiment, as a Ray task. Its folder travels to the node and back, so no disk need be shared."""

import math
import os
import tempfile
import time
from collections import defaultdict
from contextlib import closing, suppress
from pathlib import Path
from typing import Any

import attrs
import ray
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from sparring.base.files import write_for_user
from sparring.base.stored_run import CONFIGURATION, LOCK, LOGS, STOP
from sparring.remote.builds import Build, Piece, describe_build, find_copy, pack, unpack
from sparring.saving.choose import best_seed
from sparring.settings.load import to_yaml
from sparring.settings.run import CheckpointSettings, RunSettings
from sparring.settings.yaml_file import read_plain
from sparring.tools.experiments.local_job import JobReport, LocalJob
from sparring.tools.experiments.worker import CUT_SHORT
from sparring_envs.system import usable_cores

Files = dict[str, bytes]
"""Files' contents, by their path within the results."""
_SECONDS_BETWEEN_REPORTS = 0.3
_RESTARTS = 3
"""How often a task is started again if its process or node is lost. One that fails by itself is not."""


class Mailbox:
    """A Ray actor that passes reports from the tasks to the trainer's machine, and requests to stop the other way."""

    def __init__(self) -> None:
        self._reports: dict[str, list[JobReport]] = defaultdict(list)
        self._stop: dict[str, bool] = {}

    def post(self, run_id: str, report: JobReport) -> bool:
        self._reports[run_id].append(report)
        return self._stop.get(run_id, False)

    def collect(self, run_id: str, stop: bool) -> list[JobReport]:
        self._stop[run_id] = stop
        return self._reports.pop(run_id, [])


class RayJobs:
    """Starts jobs on the cluster that this process is connected to. The build is sent only once."""

    def __init__(self, settings: RunSettings) -> None:
        cluster = settings.ray_settings
        games = settings.env_settings.num_envs
        self._needs = {"num_cpus": games * cluster.cpus_per_game, "num_gpus": games * cluster.gpus_per_game}
        self._needs = {name: need if need < 1 else math.ceil(need) for name, need in self._needs.items()}
        # On any other node, the loss of that node would end every job.
        here = NodeAffinitySchedulingStrategy(ray.get_runtime_context().get_node_id(), soft=True)
        self._mailbox = ray.remote(num_cpus=0, scheduling_strategy=here)(Mailbox).remote()
        self._build = describe_build(str(settings.env_settings.env_path))
        self._pieces = pack(self._build, ray.put) if self._build else []

    def __call__(self, settings: RunSettings) -> "RayJob":
        start = settings.checkpoint_settings
        results = Path(start.results_dir).expanduser()
        files = _read(results, start.folder)
        if start.initialize_from:
            files |= _read(results, best_seed(results / start.initialize_from))
        task = ray.remote(max_retries=_RESTARTS, **self._needs)(_train_on_node)
        result = task.remote(settings, files, self._build, self._pieces, os.getcwd(), self._mailbox)
        return RayJob(start, set(files), result, self._mailbox)


@attrs.frozen
class RayJob:
    """A `Job` on a cluster. Its folder is written here once it has ended."""

    _start: CheckpointSettings
    _sent: set[str]
    _result: Any
    _mailbox: Any

    def poll(self, stop: bool) -> JobReport:
        try:
            ended, _ = ray.wait([self._result], timeout=0)
            reports = ray.get(self._mailbox.collect.remote(self._start.run_id, stop))
            exit_code, files = ray.get(self._result) if ended else (None, {})
        except ray.exceptions.RayError as error:
            return JobReport([], [], 1, f"Its Ray task failed: {str(error).strip().splitlines()[-1]}")
        if files:
            store_returned(self._start, self._sent, files, exit_code)
        records = [record for report in reports for record in report.records]
        news = [each.behaviors for each in reports if each.behaviors]
        return JobReport(records, news[-1] if news else [], exit_code, "".join(each.output for each in reports))

    def close(self) -> None:
        with suppress(Exception):
            ray.cancel(self._result, force=True)


def store_returned(start: CheckpointSettings, sent: set[str], returned: Files, exit_code: int | None) -> None:
    """Writes the files that a task has returned, and deletes those that its run has pruned.

    A file counts as pruned only if it was sent, the run ended well, and its behavior has come back with a checkpoint.
    """
    results = Path(start.results_dir).expanduser()
    for name, content in returned.items():
        write_for_user(results / name, content)
    (start.folder / LOGS).mkdir(exist_ok=True)
    if exit_code in (0, CUT_SHORT):
        saved = tuple(name.removesuffix("checkpoint.pt") for name in returned if name.endswith("/checkpoint.pt"))
        for name in sent - returned.keys():
            if name.startswith(saved):
                (results / name).unlink(missing_ok=True)


def _train_on_node(
    settings: RunSettings, files: Files, build: Build | None, pieces: list[Piece], working_folder: str, mailbox: Any
) -> tuple[int, Files]:
    """Trains in a temporary results folder, and returns the exit code with the run's files."""
    with suppress(OSError):  # If the node has that folder too, relative paths in the settings work.
        os.chdir(working_folder)
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as results:
        for name, content in files.items():
            write_for_user(Path(results, name), content)
        env = settings.env_settings
        if build:
            env = attrs.evolve(env, env_path=find_copy(build) or unpack(build, pieces, ray.get))
        start = attrs.evolve(settings.checkpoint_settings, results_dir=results)
        cpus = env.num_envs * settings.ray_settings.cpus_per_game or 1
        local = attrs.evolve(settings, env_settings=env, checkpoint_settings=start)
        with closing(LocalJob(local, max(int(usable_cores() / cpus), 1))) as job:
            stop = False
            exit_code = None
            while exit_code is None:
                time.sleep(_SECONDS_BETWEEN_REPORTS)
                report = job.poll(stop)
                exit_code = report.exit_code
                stop = ray.get(mailbox.post.remote(start.run_id, report))
        written = _read(Path(results), start.folder)
        name = (start.folder / CONFIGURATION).relative_to(results).as_posix()
        if name in written:  # It names the node's own paths.
            config = read_plain(start.folder / CONFIGURATION)
            config["env_settings"]["env_path"] = settings.env_settings.env_path
            config["checkpoint_settings"]["results_dir"] = settings.checkpoint_settings.results_dir
            written[name] = to_yaml(config).encode()
    return exit_code, written


def _read(results: Path, run: Path) -> Files:
    paths = (path for path in run.rglob("*") if path.is_file() and path.relative_to(run) not in (LOCK, STOP))
    return {path.relative_to(results).as_posix(): path.read_bytes() for path in paths}
