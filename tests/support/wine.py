import ctypes
import sys

import pytest

UNDER_WINE = sys.platform == "win32" and hasattr(ctypes.windll.ntdll, "wine_get_version")


def wine_lacks(what):
    return pytest.mark.skipif(UNDER_WINE, reason=f"Wine 8 lacks {what}")
