"""The manual. It is installed as `sparring_manual`, so that `sparring docs` can show it."""
