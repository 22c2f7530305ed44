"""Flags and YAML, checked and turned into frozen classes. Nothing here imports torch."""
