"""The measurements behind the manual's figures, with their results."""
