import numpy as np
from hypothesis import given
from hypothesis import strategies as st


@given(st.integers(0, 200), st.integers(0, 2**64 - 1))
def test_a_tally_counts_as_a_running_sum_does(length, mask):
    codes = np.random.default_rng(length).integers(-1, 3, size=length)
    kept = np.array([mask >> (row % 64) & 1 for row in range(length)], dtype=bool)
    assert found.tolist() == [[0, *np.cumsum((codes == code) & kept)] for code in range(3)]
