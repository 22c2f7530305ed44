"""Practice games of the kinds that people make, in which it matters how a bot looks. A decision lasts 0.1 seconds."""
