"""The Windows branches run here against fakes, which shows the calls that they make and nothing more."""

import ctypes
import errno
import sys
from pathlib import Path
from unittest import mock

import pytest

from sparring_envs import UnityEnvironmentException, desktop, system
from sparring_envs.launch import find_build
from sparring_envs.wire import server


@pytest.fixture
def windows(monkeypatch):
    kernel = mock.Mock()
    kernel.CreateJobObjectW.return_value = 77
    monkeypatch.setattr(system, "sys", mock.Mock(platform="win32"))
    monkeypatch.setattr(desktop, "sys", system.sys)
    monkeypatch.setattr(system, "kernel32", lambda: kernel)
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


@pytest.mark.parametrize("group", ["", "slurm/job_7"])
def test_the_limits_of_a_container_or_a_scheduler_count_and_jobs_divide_the_memory(group, monkeypatch):
    files = {"proc/self/cgroup": f"0::/{group}/step_0\n", f"sys/fs/cgroup/{group}/step_0/memory.max": "max\n"}
    files |= {f"sys/fs/cgroup/{group}/cpu.max": "50000 100000\n", f"sys/fs/cgroup/{group}/memory.max": "1000\n"}
    for name, text in files.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text(text)
    monkeypatch.setenv(system.JOBS_AT_ONCE, "4")
    assert system.usable_cores(Path()) == 1
    assert system.memory_bytes(Path()) == 250 or sys.platform == "win32"


def test_the_machine_is_kept_awake_and_then_let_go(windows, monkeypatch):
    with desktop.awake():
        pass
    assert [each.args[0].value for each in windows.SetThreadExecutionState.call_args_list] == [0x80000001, 0x80000000]
    desktop.sys.platform = "darwin"
    monkeypatch.setattr(desktop.subprocess, "Popen", popen := mock.MagicMock())
    with desktop.awake():
        assert popen.call_args.args[0][:3] == ["caffeinate", "-i", "-w"]
    popen.return_value.__enter__.return_value.terminate.assert_called_once()


def test_on_windows_quick_edit_is_off_meanwhile_and_only_closing_is_handled(windows):
    windows.GetStdHandle.return_value, closed = 3, []
    windows.GetConsoleMode.side_effect = lambda handle, mode: mode.__setitem__(0, 0x1F7) or True
    with desktop.console_kept_running(lambda: closed.append(True)):
        handler = windows.SetConsoleCtrlHandler.call_args.args[0]
        assert [handler(event) for event in (0, 1, 2)] == [0, 0, 1] and closed == [True]
    assert [each.args[1] for each in windows.SetConsoleMode.call_args_list] == [0x1B7, 0x1F7]


def test_a_renamed_app_is_found_past_its_hidden_files():
    (folder := Path("New.app/Contents/MacOS")).mkdir(parents=True)
    for name in (".DS_Store", "._Old", "Old"):
        (folder / name).touch()
    assert find_build("New.app", "darwin", must_run=False) == [str((folder / "Old").resolve())]


@pytest.mark.parametrize(
    ("name", "content", "platform", "said"),
    [
        ("config.yaml", b"behaviors:", "win32", "is not a program.*its .exe"),
        ("Game.x86_64", b"\x7fELF", "win32", "is a build for Linux"),
        ("Game.exe", b"MZ", "darwin", "is a build for Windows.*its .app"),
    ],
)
def test_a_wrong_file_is_said_to_be_what_it_is(name, content, platform, said, monkeypatch):
    Path(name).write_bytes(content)
    monkeypatch.setattr("os.access", lambda *arguments: False)
    with pytest.raises(UnityEnvironmentException, match=said):
        find_build(name, platform)


def test_a_reserved_port_is_not_blamed_on_another_trainer(monkeypatch):
    monkeypatch.setattr(server.socket, "create_server", mock.Mock(side_effect=PermissionError(errno.EACCES, "")))
    with pytest.raises(server.PortReserved, match="excludedportrange"):
        server.Server(server.LOOPBACK, 5004, None)
