"""The Windows branches run here against fakes, which shows the calls that they make and nothing more."""

import ctypes
import errno
import sys
from pathlib import Path
from unittest import mock

import pytest

from sparring_envs import system


@pytest.fixture
def windows(monkeypatch):
    kernel = mock.Mock()
    kernel.CreateJobObjectW.return_value = 77
    monkeypatch.setattr(system, "sys", mock.Mock(platform="win32"))
    monkeypatch.setattr(system, "_kernel32", lambda: kernel)
    return kernel


def test_on_windows_a_build_joins_a_job_that_kills_on_close(windows, monkeypatch):
    popen = mock.Mock()
    popen.return_value._handle = 42
    monkeypatch.setattr(system.subprocess, "Popen", popen)
    system.ChildProcess(["game.exe"], {}, None).kill()
    assert popen.call_args.kwargs["creationflags"] == 0x200 and not popen.call_args.kwargs["start_new_session"]
    _, kind, limits, size = windows.SetInformationJobObject.call_args.args
    assert (kind, size, ctypes.string_at(limits, size)[16:20]) == (9, 144, (0x2000).to_bytes(4, "little"))
    assert [each.value for each in windows.AssignProcessToJobObject.call_args.args] == [77, 42]
    assert windows.CloseHandle.call_args.args[0].value == 77


def test_on_windows_a_held_lock_is_reported_and_memory_is_read(windows, monkeypatch):
    msvcrt = mock.Mock()
    msvcrt.locking.side_effect = [None, OSError(errno.EACCES, "held"), OSError(errno.EINVAL, "no locks here")]
    monkeypatch.setitem(sys.modules, "msvcrt", msvcrt)
    with open("lock", "ab") as file:
        assert [system.try_lock(file) for _ in range(3)] == [True, False, True]
    windows.GlobalMemoryStatusEx.side_effect = lambda status: status.__setitem__(1, status[0] * 2**28)
    assert system.memory_bytes() == 16 * 2**30


def test_a_containers_limits_count():
    Path("cpu.max").write_text("50000 100000\n")
    Path("memory.max").write_text("1000\n")
    assert system.usable_cores(Path()) == 1
    assert system.memory_bytes(Path()) == 1000 or sys.platform == "win32"
