"""The games of a run: Unity builds, the Editor, and Gymnasium or PettingZoo environments."""
