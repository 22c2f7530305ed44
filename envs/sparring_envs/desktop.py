"""What a long run needs of Windows and macOS: no sleep, no frozen console, and time to save when the window closes."""

import ctypes
import os
import subprocess
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress

from sparring_envs import system

_ES_CONTINUOUS, _ES_SYSTEM_REQUIRED = 0x80000000, 0x1
_STD_INPUT_HANDLE = -10
_QUICK_EDIT, _EXTENDED_FLAGS = 0x40, 0x80
_CLOSE_LOGOFF_SHUTDOWN = (2, 5, 6)


@contextmanager
def awake() -> Iterator[None]:
    """Keeps an idle machine from sleeping. The screen may still turn off, and a closed lid still means sleep."""
    with ExitStack() as stack:
        if sys.platform == "win32":
            set_state = system.kernel32().SetThreadExecutionState
            set_state(ctypes.c_uint32(_ES_CONTINUOUS | _ES_SYSTEM_REQUIRED))
            stack.callback(set_state, ctypes.c_uint32(_ES_CONTINUOUS))
        elif sys.platform == "darwin":
            with suppress(OSError):
                process = stack.enter_context(subprocess.Popen(["caffeinate", "-i", "-w", str(os.getpid())]))
                stack.callback(process.terminate)
        yield


@contextmanager
def console_kept_running(on_close: Callable[[], None]) -> Iterator[None]:
    """On Windows, turns off Quick Edit, with which a click in the console freezes the next print.

    `on_close` is called in another thread when the window is closed. Windows ends the process as it returns, or after
    5 s.
    """
    with ExitStack() as stack:
        if sys.platform == "win32":
            kernel = system.kernel32()
            kernel.GetStdHandle.restype = ctypes.c_void_p
            console = ctypes.c_void_p(kernel.GetStdHandle(_STD_INPUT_HANDLE))
            mode = (ctypes.c_uint32 * 1)()
            if kernel.GetConsoleMode(console, mode):
                kernel.SetConsoleMode(console, mode[0] & ~_QUICK_EDIT | _EXTENDED_FLAGS)
                stack.callback(kernel.SetConsoleMode, console, mode[0] | _EXTENDED_FLAGS)

            @ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_uint32)
            def handle(event: int) -> bool:
                closing = event in _CLOSE_LOGOFF_SHUTDOWN
                if closing:
                    on_close()
                return closing

            kernel.SetConsoleCtrlHandler(handle, True)
            stack.callback(kernel.SetConsoleCtrlHandler, handle, False)
        yield
