"""Reads the results folders of ML-Agents 1.x, so that their runs go on."""
