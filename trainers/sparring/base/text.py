"""Text from users and games, made safe to show."""


def printable(text: str, keep: str = "") -> str:
    """Spells out control characters, so that a name cannot steer the terminal or forge a line."""
    return "".join(each if each.isprintable() or each in keep else ascii(each)[1:-1] for each in text)
