"""The `learn` and `sparring` commands."""
