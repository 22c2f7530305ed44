"""Ctrl-C, and the other ways of being asked to stop."""

import _thread
import signal
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager

from sparring_envs.desktop import console_kept_running

_STOPS = [each for each in signal.Signals if each.name in ("SIGINT", "SIGTERM", "SIGHUP", "SIGBREAK")]
_WARNINGS = [each for each in signal.Signals if each.name in ("SIGUSR1", "SIGUSR2", "SIGXCPU")]
"""Job schedulers send these before they end a job. A script may have a use of its own for them."""
_SECONDS_TO_END_A_STEP, _SECONDS_TO_SAVE = 1.5, 3.4
"""Together they are just under the 5 s that Windows gives a program whose console is closed."""


class Interrupts:
    """Handles Ctrl-C and other stop signals, as a context manager.

    The first signal is counted, so that the loop ends between two steps. If that takes more than a moment, `hurry` is
    called, from another thread. A later signal calls it at once, and raises `KeyboardInterrupt` unless `shielded`.
    """

    def __init__(self, hurry: Callable[[], None] = lambda: None) -> None:
        self._hurry = hurry
        self._hurry_soon = threading.Timer(_SECONDS_TO_END_A_STEP, hurry)
        self.count = 0
        self.name = "Ctrl-C"
        """What came first."""
        self.saved = threading.Event()
        """The loop sets this once the run's last save is over."""
        self._installed = ExitStack()
        self._shielded = False
        self._quiet_until = 0.0

    def __enter__(self) -> "Interrupts":
        if threading.current_thread() is threading.main_thread():
            # Under nohup, a closed terminal is meant to be ignored.
            stops = [each for each in _STOPS if each == signal.SIGINT or signal.getsignal(each) != signal.SIG_IGN]
            warnings = [each for each in _WARNINGS if signal.getsignal(each) == signal.SIG_DFL]
            for number in stops + warnings:
                before = signal.signal(number, self._handle)
                self._installed.callback(signal.signal, number, before)
            self._installed.enter_context(console_kept_running(self._wait_for_save))
        return self

    def __exit__(self, kind: type[BaseException] | None, *error: object) -> bool:
        self.saved.set()
        self._hurry_soon.cancel()
        self._installed.close()
        return kind is KeyboardInterrupt

    @contextmanager
    def shielded(self) -> Iterator[None]:
        """Keeps signals from raising inside a `with` block. They are still counted."""
        self._shielded = True
        try:
            yield
        finally:
            self._shielded = False

    def _wait_for_save(self) -> None:
        """Ends the run because its console is closing, and cuts a long update short."""
        self.name = "closing its window"
        self.count += 1
        if not self.saved.wait(_SECONDS_TO_END_A_STEP):
            self._hurry()
            if not self._shielded:
                _thread.interrupt_main()
            self.saved.wait(_SECONDS_TO_SAVE)

    def _handle(self, number: int, frame: object) -> None:
        if not self.count and number != signal.SIGINT:
            self.name = f"the signal {signal.Signals(number).name}"
        self.count += 1
        if self.count == 1:
            self._hurry_soon.start()
        else:
            self._hurry()
        # Those that follow at once would land in the clean-up, before it enters `shielded`.
        if self.count > 1 and not self._shielded and time.monotonic() > self._quiet_until:
            self._quiet_until = time.monotonic() + 1
            raise KeyboardInterrupt
