"""Where the commands begin. It imports next to nothing, so that a Ctrl-C is handled from the first moment."""

import os
import signal
import sys
from importlib import import_module


def learn() -> None:
    _run("sparring.cli.learn")


def tools() -> None:
    _run("sparring.cli.tools")


def _run(module: str) -> None:
    # Libraries turn a KeyboardInterrupt in their import into other errors.
    before = signal.signal(signal.SIGINT, lambda *_: os._exit(130))
    main = import_module(module).main
    signal.signal(signal.SIGINT, before)
    try:
        main()
    except KeyboardInterrupt:
        sys.exit(130)
    finally:
        for stream in filter(None, (sys.__stdout__, sys.__stderr__)):
            try:
                stream.flush()
            except OSError:  # Python would try again as it exits, and make a closed terminal the exit status.
                os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())
