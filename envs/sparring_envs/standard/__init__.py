"""Gymnasium and PettingZoo environments, as scenes that the trainer plays like a Unity game."""
