"""Encoders, the actor and the critics, in the layer shapes of ML-Agents."""
