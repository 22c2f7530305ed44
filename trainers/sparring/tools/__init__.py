"""What stands on training: playing, imitating, explaining, experiments, the doctor and the Hub."""
