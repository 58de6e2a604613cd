import hypothesis
import pytest
from hypothesis import strategies as st

from fairstream_eval.conformance import drawing


@pytest.mark.skipif(hypothesis.__version_info__ < (6, 136), reason="it may draw no constants yet")
def test_hypothesis_still_has_the_private_method_that_we_turn_off():
    assert callable(drawing.HypothesisProvider._maybe_draw_constant)


def test_examples_depend_on_the_seed_alone():
    first, again, other = (drawing.draw_examples(st.integers(), 10, seed) for seed in (0, 0, 1))
    assert first == again != other
