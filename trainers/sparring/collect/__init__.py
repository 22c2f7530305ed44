"""Plays the games, and turns their records into batches of closed trajectories."""
