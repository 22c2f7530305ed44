"""PPO, SAC and MA-POCA, each in one file, and their maths."""
