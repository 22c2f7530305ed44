"""What differs between operating systems: processes that die with their parent, locks, cores and memory."""

import contextlib
import ctypes
import errno
import math
import os
import signal
import subprocess
import sys
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, BinaryIO

JOBS_AT_ONCE = "SPARRING_JOBS_AT_ONCE"
"""The environment variable that tells an experiment's job how many jobs share the memory."""

_CREATE_NEW_PROCESS_GROUP = 0x200
_JOB_EXTENDED_LIMITS = 9
_JOB_KILL_ON_CLOSE = 0x2000
_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3


def python_module(module: str) -> list[str]:
    """Returns the command that runs an installed module.

    `-P` keeps it from importing a `numpy.py` in the working folder, which may be a stranger's. Python 3.10 lacks that.
    """
    return [sys.executable, *(["-P"] if sys.version_info >= (3, 11) else []), "-m", module]


class ChildProcess:
    """Runs a child process that Ctrl-C does not reach, and that ends, with its children, when this one does."""

    def __init__(self, command: Sequence[str], env: Mapping[str, str], output: Any) -> None:
        windows = sys.platform == "win32"
        self._process = subprocess.Popen(
            command,
            env=env,
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
            start_new_session=not windows,
            creationflags=_CREATE_NEW_PROCESS_GROUP if windows else 0,
        )
        self._kill_process_tree = _bind_to_job(self._process) if windows else _bind_to_guard(self._process)
        self._killed = False

    def poll(self) -> int | None:
        """Returns the exit code, or None while the process runs."""
        return self._process.poll()

    def kill(self) -> None:
        if not self._killed:
            self._killed = True
            self._kill_process_tree()
            self._process.kill()
            self._process.wait()


def _bind_to_guard(process: subprocess.Popen[bytes]) -> Callable[[], None]:
    """Makes a POSIX process group end with this process, and returns a function that ends it sooner.

    A shell kills the group when its pipe from us closes, which even SIGKILL brings about.
    """
    guard = subprocess.Popen(
        ["/bin/sh", "-c", 'read line; kill -9 "-$0"', str(process.pid)],
        stdin=subprocess.PIPE,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        start_new_session=True,
    )

    def end() -> None:
        if sys.platform != "win32":
            with contextlib.suppress(ProcessLookupError, PermissionError):
                os.killpg(process.pid, signal.SIGKILL)
        guard.kill()
        guard.communicate()

    return end


class _JobLimits(ctypes.Structure):
    """Lays out Windows' JOBOBJECT_EXTENDED_LIMIT_INFORMATION, with the fields that stay zero lumped together."""

    _fields_ = (
        ("time_limits", ctypes.c_int64 * 2),
        ("flags", ctypes.c_uint32),
        ("working_set", ctypes.c_size_t * 2),
        ("process_limit", ctypes.c_uint32),
        ("affinity", ctypes.c_size_t),
        ("priorities", ctypes.c_uint32 * 2),
        ("io_counters", ctypes.c_uint64 * 6),
        ("memory_limits", ctypes.c_size_t * 4),
    )


def kernel32() -> Any:
    return vars(ctypes)["WinDLL"]("kernel32")


def _bind_to_job(process: subprocess.Popen[bytes]) -> Callable[[], None]:
    """Puts a process in a Windows job object, and returns a function that ends the job.

    Windows ends a job's processes when its last handle closes, as it does when we die.
    """
    kernel = kernel32()
    kernel.CreateJobObjectW.restype = ctypes.c_void_p
    job = ctypes.c_void_p(kernel.CreateJobObjectW(None, None))
    limits = _JobLimits(flags=_JOB_KILL_ON_CLOSE)
    kernel.SetInformationJobObject(job, _JOB_EXTENDED_LIMITS, ctypes.byref(limits), ctypes.sizeof(limits))
    kernel.AssignProcessToJobObject(job, ctypes.c_void_p(int(vars(process)["_handle"])))
    return lambda: kernel.CloseHandle(job)


def usable_cores(root: Path = Path("/")) -> int:
    """Returns the number of cores that this process may use, within a container's or a scheduler's quota."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    for group in _control_groups(root, "cpu"):
        for files in (["cpu.max"], ["cpu.cfs_quota_us", "cpu.cfs_period_us"]):
            with contextlib.suppress(OSError, ValueError):
                text = " ".join((group / file).read_text() for file in files)
                quota, period = map(int, text.split())
                if quota > 0:
                    cores = min(cores, math.ceil(quota / period))
    return cores


def memory_bytes(root: Path = Path("/")) -> int:
    """Returns this process's share of the machine's memory, within a container's or a scheduler's limit."""
    jobs = int(os.environ.get(JOBS_AT_ONCE, 1))
    if sys.platform == "win32":
        status = (ctypes.c_uint64 * 8)(64)  # MEMORYSTATUSEX begins with its own size; then comes the total.
        kernel32().GlobalMemoryStatusEx(status)
        return status[1] // jobs
    total = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")
    for group in _control_groups(root, "memory"):
        for file in ("memory.max", "memory.limit_in_bytes"):
            with contextlib.suppress(OSError, ValueError):
                total = min(total, int((group / file).read_text()))
    return total // jobs


def _control_groups(root: Path, controller: str) -> list[Path]:
    """Returns the folders of this process's Linux control groups and all above them, in both versions' layouts."""
    own = [Path()]
    with contextlib.suppress(OSError):
        lines = (root / "proc/self/cgroup").read_text().splitlines()
        own += [Path(line.split(":", 2)[2].lstrip("/")) for line in lines]
    places = {place for each in own for place in (each, *each.parents)}
    return [root / "sys/fs/cgroup" / top / place for top in ("", controller) for place in places]


def try_lock(file: BinaryIO) -> bool:
    """Locks an open file for this process. The system frees it when the file closes, even after a kill."""
    try:
        if sys.platform == "win32":
            import msvcrt

            msvcrt.locking(file.fileno(), msvcrt.LK_NBLCK, 1)
        else:
            import fcntl

            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except OSError as error:
        # Some network drives have no locks, which must not stop a run.
        return error.errno not in (errno.EAGAIN, errno.EACCES, errno.EDEADLK)
    return True


def shorten_thread_spinning() -> None:
    """Makes torch's idle threads sleep soon. It must be called before torch is imported.

    They would spin for milliseconds, and on a busy machine use up the time that the thread they wait for needs.
    """
    os.environ.setdefault("GOMP_SPINCOUNT", "3000")  # GNU's OpenMP, on Linux.
    os.environ.setdefault("KMP_BLOCKTIME", "1")  # Intel's and LLVM's, on Windows and macOS.


def keep_freed_memory() -> None:
    """Asks glibc to reuse large blocks. It would hand each back, and fault it in again for the next minibatch."""
    if sys.platform == "linux" and (mallopt := getattr(ctypes.CDLL(None), "mallopt", None)):
        mallopt(_M_MMAP_THRESHOLD, 32 * 2**20)
        mallopt(_M_TRIM_THRESHOLD, 256 * 2**20)
