"""Turn-based games for two, whose best play is known."""
