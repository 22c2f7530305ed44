"""Small games that speak Unity's side of the protocol, for trying and testing without Unity."""
