"""Statistics, and the places where they are shown."""
