"""Looks for what would spoil training, in the installation and in a game."""
