"""The rows at which a monitor settles its bets.

They depend on the row's number alone, so the alarm does not depend on how rows are handed in.
"""

import numpy as np
from numpy.typing import NDArray

# Looks start every 2 rows, and thin out until they come every STEP.
FIRST_LOOK, STEP, _STEADY_FROM = 16, 64, 1_024
_EARLY = np.concatenate([np.arange(16 << k, 32 << k, max(2, 2**k // 2)) for k in range(6)])


def looks_after(done: int, n_rows: int) -> NDArray[np.int64]:
    """The numbers of rows at the looks after `done`, up to the first that is beyond `n_rows`."""
    first, last = max(done // STEP * STEP, _STEADY_FROM), max(n_rows, _STEADY_FROM) + STEP
    looks = np.concatenate([_EARLY, np.arange(first, last + 1, STEP)])
    return looks[looks.searchsorted(done, "right") : looks.searchsorted(n_rows, "right") + 1]
