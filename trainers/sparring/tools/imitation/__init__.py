"""Policies that learn from other policies: recording, imitating and distilling."""
