"""Seeds for several random streams, from one."""

import numpy as np


def nth_seed(seed: int, index: int) -> int:
    """Returns the seed itself for the index 0. The others are scrambled, or neighbouring seeds would share streams."""
    return int(np.random.SeedSequence([seed % 2**32, index]).generate_state(1)[0] % 2**31) if index else seed
