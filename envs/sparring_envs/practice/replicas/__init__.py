"""Flat replicas of Unity's example games, which Unity's own trained models can play."""
