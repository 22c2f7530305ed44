"""How the Unity packages differ, as told by the versions that a game announces."""

import re
from typing import Literal, NamedTuple

from sparring_envs.exceptions import UnityEnvironmentException

API_VERSION = "1.5.0"
"""The communication version that Sparring announces."""
EDITOR_PORT = 5004

ImageOrder = Literal["auto", "hwc", "chw"]


def parse_version(text: str) -> tuple[int, int, int]:
    """Reads "3.0.0-exp.1" as (3, 0, 0), and anything without a leading number as (0, 0, 0)."""
    match = re.match(r"(\d{1,9})(?:\.(\d{1,9}))?(?:\.(\d{1,9}))?", text)
    major, minor, patch = map(int, match.groups("0")) if match else (0, 0, 0)
    return major, minor, patch


class Package(NamedTuple):
    """Describes a game's `com.unity.ml-agents` package by its versions."""

    version: str
    communication_version: str = API_VERSION

    @property
    def number(self) -> tuple[int, int, int]:
        """Returns the package version as (major, minor, patch)."""
        return parse_version(self.version)

    @property
    def raw_image_order(self) -> ImageOrder:
        """Returns the axis order of uncompressed images. From 3.0 to 4.0.0 it contradicts the declared shape."""
        return "chw" if self.number > (4, 0, 0) else "hwc"

    def require_supported(self) -> None:
        """Raises unless Sparring supports the game's communication version.

        Unity never refuses a trainer by its version: a mismatched game would just get zeros.
        """
        major = parse_version(self.communication_version)[0]
        if major != 1:
            fix = "Update the ML-Agents package in Unity's Package Manager" if major < 1 else "Update Sparring"
            raise UnityEnvironmentException(
                f"The game's Unity package {self.version!r} speaks communication version "
                f"{self.communication_version!r}, but Sparring speaks {API_VERSION}, for packages 1.0 to 4.x. "
                f"{fix}."
            )
