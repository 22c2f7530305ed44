"""Finds and reads the `.demo` files of Unity's Demonstration Recorder, and says why one cannot be used."""

import os
from collections.abc import Sequence
from pathlib import Path

from google.protobuf.message import DecodeError

from sparring_envs.demos.decode import decode_demo
from sparring_envs.demos.demo import Demo
from sparring_envs.demos.writer import DemoWriter
from sparring_envs.exceptions import UnityException
from sparring_envs.wire.image_order import apparent_order
from sparring_envs.wire.package import ImageOrder

__all__ = ["MAX_BYTES", "Demo", "DemoException", "DemoWriter", "demo_files", "read_demo", "read_demos"]

MAX_BYTES = 4 * 10**9
"""The limit of a file, and of a folder's files together. Reading takes about three times as much memory."""


class DemoException(UnityException):
    """Raised when a demonstration file is missing, empty or not a demonstration."""


class UnknownImageOrderException(DemoException):
    """Raised when nothing shows in which order a demonstration's uncompressed images are stored."""


def demo_files(path: str | os.PathLike[str]) -> list[Path]:
    """Lists the demonstration files at `path`: that file, or the `.demo` files directly inside that folder."""
    found = Path(os.path.expanduser(path))
    if not os.path.exists(found):
        found = Path(str(found).replace("\\", "/"))  # The path may have been written on Windows.
    if os.path.isdir(found):
        # macOS leaves "._" twins on other systems' drives.
        files = sorted(each for each in found.glob("*.[dD][eE][mM][oO]") if not each.name.startswith("._"))
        if not files:
            raise DemoException(f"The folder {path} has no .demo file. Record one, or name another folder.")
        _require_within_limit([each for each in files if each.is_file()])
        return files
    if not os.path.isfile(found):
        raise DemoException(f"There is no demo at {os.path.abspath(found)}. A relative path starts in {os.getcwd()}.")
    return [found]


def _require_within_limit(files: Sequence[Path]) -> None:
    sizes = {file: file.stat().st_size for file in files}
    if (total := sum(sizes.values())) > MAX_BYTES:
        largest = max(sizes, key=sizes.__getitem__)
        size = f"The demo {largest} has {sizes[largest] / 1e9:.1f} GB"
        if sizes[largest] <= MAX_BYTES:
            size = f"The demos in {largest.parent} have {total / 1e9:.1f} GB, and {largest.name} is the largest"
        raise DemoException(
            f"{size}. The limit is {MAX_BYTES / 1e9:g} GB. Use fewer steps, or record images with PNG compression."
        )


def read_demos(
    path: str | os.PathLike[str],
    raw_image_order: ImageOrder = "auto",
    limit: int | None = None,
    fallback_order: ImageOrder = "auto",
) -> tuple[dict[Path, Demo], list[str]]:
    """Reads a demonstration file or a folder of them. Returns those that can be used, and what is wrong with the rest.

    It raises if none can be used, if they are too large, or if one needs its image order to be given.
    """
    demos = {}
    problems = []
    for file in demo_files(path):
        try:
            demos[file] = read_demo(file, raw_image_order, limit, fallback_order)
        except UnknownImageOrderException:
            raise
        except DemoException as error:
            problems.append(str(error))
    if not demos:
        raise DemoException(problems[0])
    return demos, problems


def read_demo(
    path: str | os.PathLike[str],
    raw_image_order: ImageOrder = "auto",
    limit: int | None = None,
    fallback_order: ImageOrder = "auto",
) -> Demo:
    """Reads a demonstration file, up to `limit` records.

    Packages 3.0 to 4.0.0 store uncompressed images as "hwc", and later ones as "chw". Unless `raw_image_order` says
    which, the pixels must show it. Where they do not, `fallback_order` is taken, and without that it raises.
    """
    demo, ambiguous = _read_as_stored(Path(path), limit)
    order = raw_image_order
    if ambiguous and order == "auto":
        shown = {each for index in ambiguous if (each := apparent_order(demo.obs[index]))}
        order = shown.pop() if len(shown) == 1 else fallback_order
    if ambiguous and order == "auto":
        raise UnknownImageOrderException(
            f"The demo {path} has uncompressed images, and their order cannot be told from their pixels. Give "
            "--raw-image-order hwc if Unity package 3.0 to 4.0.0 recorded it, or --raw-image-order chw for a later "
            "one. In Python, that is raw_image_order."
        )
    if order == "hwc":
        for index in ambiguous:
            rows, channels, height, width = demo.obs[index].shape
            demo.obs[index] = demo.obs[index].reshape(rows, height, width, channels).transpose(0, 3, 1, 2)
    return demo


def _read_as_stored(path: Path, limit: int | None) -> tuple[Demo, list[int]]:
    """Decodes a file with `decode_demo`, and turns whatever goes wrong into an error that names the file."""
    try:
        _require_within_limit([path])
        return decode_demo(path.read_bytes(), limit)
    except DemoException:
        raise
    except OSError as error:
        raise DemoException(f"Cannot read the demo {path}: {error.strerror}.") from None
    except MemoryError:
        raise DemoException(f"The demo {path} does not fit in this machine's memory. Use a shorter one.") from None
    except (DecodeError, UnityException, ValueError) as error:
        problem = "it is not a demo, or is damaged" if isinstance(error, DecodeError) else str(error).rstrip(".")
        raise DemoException(f"Cannot use {path}: {problem}. Record one with Unity's Demonstration Recorder.") from None
