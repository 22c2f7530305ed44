"""Trains Unity ML-Agents games. Its public surface is the `learn` command; see docs/."""

from sparring_envs import __version__

__all__ = ["__version__"]
