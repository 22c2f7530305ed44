"""How experience becomes better weights. It knows nothing of games or files."""
