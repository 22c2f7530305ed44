"""DAC, the learner that `auto` uses. `dac.py` says how it works."""
