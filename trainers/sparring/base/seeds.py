"""Seeds for several random streams, from one."""

import numpy as np


def nth_seed(seed: int, index: int) -> int:
    """Returns the seed of the random stream `index`.

    Stream 0 has `seed` itself. The others are hashed, or runs with neighbouring seeds would share streams.
    """
    if index == 0:
        return seed
    return int(np.random.SeedSequence([seed % 2**32, index]).generate_state(1)[0] % 2**31)
