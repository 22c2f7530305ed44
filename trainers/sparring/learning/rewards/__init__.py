"""The reward streams, and cloning."""
