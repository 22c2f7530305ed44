"""Trained models at play: loading them, and judging them by episodes."""
