"""The results folder and its checkpoints."""
