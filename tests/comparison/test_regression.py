import math

import numpy as np
import pytest
from fairstream_eval.comparison.regression import differences, regressions


def failing(old, new, error=0.003, higher_is_better=False):
    """The seeds that fail, with None for the mean."""
    pairs = dict(enumerate(zip(old, new, strict=True)))
    return [change.seed for change in regressions(pairs, error, 0.01, higher_is_better)]


@pytest.mark.parametrize(
    ("old", "new", "expected"),
    [
        ([0.3, 0.31, 0.29], [0.3, 0.31, 0.29], []),
        ([0.3, 0.31, 0.29], [0.309, 0.319, 0.299], []),  # within the tolerance
        ([0.3, 0.31, 0.29], [0.33, 0.30, 0.32], []),  # within the noise
        ([0.3, 0.31, 0.29], [0.2, 0.2, 0.2], []),
        ([0.3, 0.35, 0.25], [0.32, 0.37, 0.27], [None]),  # small, but the same at every seed
        ([0, 0, 0], [0.02, 0.03, 0.05], [None]),
        ([0, 0, 0], [1, 1, 0], [None]),  # its own unevenness is no noise
        ([0] * 20, [0] * 19 + [0.1], [19]),
        ([0.7, 0, 0], [0, 0.7, 0], [1]),  # neither an improvement nor an uneven past excuses it
        ([0.1, 0.3, 0.5], [0.24, 0.4, 0.62], [None]),
        ([3.0, 3.3, 2.7], [3.3, 3.1, 3.0], []),  # a large ratio has large noise
        ([0.3], [0.312], []),
        ([0.3], [0.33], [None]),
        ([0.3, 0.3], [0.3, math.nan], [1]),
        ([0.3, 0.3], [math.inf, 0.3], [0]),
        ([math.nan, math.inf], [0.9, math.inf], []),
    ],
)
def test_what_counts_as_worse(old, new, expected):
    assert failing(old, new) == expected
    if max(old) <= 1 and all(map(math.isfinite, old + new)):
        assert (
            failing([1 - v for v in old], [1 - v for v in new], higher_is_better=True) == expected
        )


@pytest.mark.parametrize("seeds", [1, 3, 10])
def test_noise_alone_hardly_ever_fails(seeds):
    draws = np.random.default_rng(seeds).normal(0.2, 0.015, (500, 2, seeds)).tolist()
    assert sum(bool(failing(old, new, error=0.015)) for old, new in draws) <= 2


def test_any_change_is_a_difference():
    pairs = {5: (0.1, 0.1), 6: (0.1, 0.099999), 7: (math.nan, math.nan), 8: (math.nan, 0.1)}
    assert [change.seed for change in differences(pairs)] == [6, 8]
