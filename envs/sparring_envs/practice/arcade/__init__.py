"""Practice games of the kinds that people make, in which it matters how a bot looks and what it is paid for."""
