"""Summaries as TensorBoard events, and back."""

import io
import os
import textwrap
import time
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
from google.protobuf.message import DecodeError
from tensorboard.compat.proto import event_pb2, summary_pb2, types_pb2
from tensorboard.summary.writer.record_writer import RecordWriter

from sparring.stats.window import Summary


class TensorBoardWriter:
    """Writes one behavior's summaries as TensorBoard events, in one file for each launch.

    What a full disk refuses is kept, and written with the next summary or save. A file that is moved or deleted is made
    anew.
    """

    def __init__(self, folder: Callable[[], Path], first_step: int, hyperparameters: str) -> None:
        now = time.time_ns()
        self._folder = folder
        # TensorBoard reads a folder's files in the order of their names.
        self._name = f"events.out.tfevents.{now // 10**9}.{now % 10**9:09}.sparring"
        self._unwritten = io.BytesIO()
        self._written = 0
        self._reader: BinaryIO | None = None
        """It stays open, and so can still be read once the file has lost its name."""
        self._add_event(file_version="brain.Event:2")
        # This hides what a killed launch wrote after its last checkpoint, so the curve does not double back.
        self._add_event(step=first_step, session_log={"status": event_pb2.SessionLog.START})
        text = {"dtype": types_pb2.DT_STRING, "string_val": [textwrap.indent(hyperparameters, "\t").encode()]}
        metadata = {"plugin_data": {"plugin_name": "text"}}
        value = {"tag": "Hyperparameters/text_summary", "tensor": text, "metadata": metadata}
        self._add_event(step=first_step, summary={"value": [value]})

    def add(self, summaries: Mapping[str, Summary], step: int) -> None:
        values = [{"tag": tag, "simple_value": summary.value} for tag, summary in summaries.items()]
        values += [
            {"tag": f"{tag}_hist", "histo": _histogram(each.values)} for tag, each in summaries.items() if each.values
        ]
        self._add_event(step=step, summary={"value": values})

    @property
    def _path(self) -> Path:
        return self._folder() / self._name

    def flush(self) -> None:
        """Writes what has been held back, and raises if the disk refuses."""
        if self._reader and not self._path.exists():
            self._reader.seek(0)
            self._unwritten = io.BytesIO(self._reader.read(self._written) + self._unwritten.getvalue())
            self._unwritten.seek(0, os.SEEK_END)
            self._written = 0
            self.close()
        try:
            self._path.parent.mkdir(parents=True, exist_ok=True)
            with self._path.open("ab") as file:
                if file.tell() > self._written:
                    os.truncate(file.fileno(), self._written)
                file.write(self._unwritten.getvalue())
        except OSError as error:
            raise OSError(error.errno, error.strerror, str(self._path)) from error
        self._written += self._unwritten.tell()
        self._unwritten = io.BytesIO()
        self._reader = self._reader or self._path.open("rb", buffering=0)

    def close(self) -> None:
        if self._reader:
            self._reader.close()
            self._reader = None

    def _add_event(self, **fields: object) -> None:
        RecordWriter(self._unwritten).write(event_pb2.Event(wall_time=time.time(), **fields).SerializeToString())


def read_curves(folder: Path) -> dict[str, dict[int, float]]:
    """Reads a behavior's curves by tag, then by step, as TensorBoard shows them. It reads ML-Agents' files too."""
    curves: dict[str, dict[int, float]] = {}
    for path in sorted(folder.glob("events.out.tfevents.*")):
        for event in _events(path.read_bytes()):
            if event.session_log.status == event_pb2.SessionLog.START:
                curves = {tag: {at: y for at, y in each.items() if at < event.step} for tag, each in curves.items()}
            for value in event.summary.value:
                if value.HasField("simple_value"):
                    curves.setdefault(value.tag, {})[event.step] = value.simple_value
    return {tag: dict(sorted(curve.items())) for tag, curve in curves.items() if curve}


def read_seconds(folder: Path) -> dict[int, float]:
    """Reads how long a behavior had trained at each summary, by step. The time between launches does not count."""
    seconds: dict[int, float] = {}
    for path in sorted(folder.glob("events.out.tfevents.*")):
        started: float | None = None
        earlier: float | None = None
        for event in _events(path.read_bytes()):
            if event.session_log.status == event_pb2.SessionLog.START:
                seconds = {step: each for step, each in seconds.items() if step < event.step}
            if started is None:
                started = event.wall_time
            if any(value.HasField("simple_value") for value in event.summary.value):
                if earlier is None:
                    earlier = max(seconds.values(), default=0)
                seconds[event.step] = earlier + event.wall_time - started
    return dict(sorted(seconds.items()))


def curves_as_events(curves: Mapping[str, Mapping[int, float]], seconds: Mapping[int, float]) -> bytes:
    """Returns an events file that holds these curves, with the `seconds` trained at each step, and nothing else."""
    file = io.BytesIO()
    RecordWriter(file).write(event_pb2.Event(file_version="brain.Event:2").SerializeToString())
    for step in sorted({step for curve in curves.values() for step in curve}):
        values = [{"tag": tag, "simple_value": curve[step]} for tag, curve in curves.items() if step in curve]
        event = event_pb2.Event(step=step, wall_time=seconds.get(step, 0), summary={"value": values})
        RecordWriter(file).write(event.SerializeToString())
    return file.getvalue()


def _events(data: bytes) -> Iterator[Any]:
    """Yields a file's events, up to the first that is cut short.

    TensorBoard's own reader spends its time on checksums, in pure Python.
    """
    start = 0
    while True:
        # A record is its length in 8 bytes, a checksum in 4, the event, and another checksum.
        length = int.from_bytes(data[start : start + 8], "little")
        end = start + 12 + length
        if end + 4 > len(data):
            return
        try:
            yield event_pb2.Event.FromString(data[start + 12 : end])
        except DecodeError:
            return
        start = end + 4


def _histogram(values: list[float]) -> summary_pb2.HistogramProto:
    array = np.array(values)
    low, high = array.min(), array.max()
    limits = np.unique(np.linspace(low, high, 31)[1:])
    counts = np.bincount(limits.searchsorted(array), minlength=len(limits))
    moments = {"num": len(array), "sum": array.sum(), "sum_squares": array @ array}
    return summary_pb2.HistogramProto(min=low, max=high, bucket_limit=limits, bucket=counts, **moments)
