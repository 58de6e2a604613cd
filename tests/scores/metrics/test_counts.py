import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from fairstream_eval.scores.metrics.counts import Tally


@given(st.integers(0, 200))
def test_a_tally_counts_as_a_running_sum_does(length):
    codes = np.random.default_rng(length).integers(-1, 3, size=length)
    found = Tally.of(codes, (3,)).before(np.arange(length + 1))
    assert found.tolist() == [[0, *np.cumsum(codes == code)] for code in range(3)]
