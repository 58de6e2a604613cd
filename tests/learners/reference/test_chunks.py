import numpy as np
import pytest
from river import tree

from fairstream_eval.learners import Massaging, Reweighting
from tests.learners.small import run_unprobed, switch

ROWS = list(switch(1_000).generate(0))
IN_B = np.array([x["group"] == "B" for x, _ in ROWS[500:]])
LABELS = np.array([y for _, y in ROWS[500:]])


@pytest.fixture
def second_chunk(monkeypatch):
    """The labels and weights that the tree is given."""
    taught = []
    monkeypatch.setattr(
        tree.HoeffdingAdaptiveTreeClassifier, "learn_one", lambda _, x, y, w: taught.append((y, w))
    )

    def teach(model):
        for x, y in ROWS:
            model.learn_one(x, y)
        return map(np.array, zip(*taught[-500:], strict=True))

    return teach


def test_reweighting_makes_the_label_independent_of_the_group(second_chunk):
    labels, weights = second_chunk(Reweighting("group", "B", chunk_size=500))
    assert labels.tolist() == LABELS.tolist()
    for members in (IN_B, ~IN_B):
        assert np.average(labels[members], weights=weights[members]) == pytest.approx(LABELS.mean())


@pytest.mark.parametrize("protected", ["A", "B", None])
def test_massaging_closes_the_gap_by_flipping_borderline_pairs(second_chunk, protected):
    labels, _ = second_chunk(Massaging("group", protected, chunk_size=500))
    assert labels.sum() == LABELS.sum()
    assert labels[IN_B].mean() == pytest.approx(labels[~IN_B].mean(), abs=0.005)
    training = np.array([x["training"] for x, _ in ROWS[500:]])
    assert training[labels & ~LABELS].mean() > training[IN_B & ~labels].mean() + 1
    assert training[~labels & LABELS].mean() < training[~IN_B & labels].mean() - 1


@pytest.mark.parametrize("kind", [Reweighting, Massaging])
def test_it_answers_before_its_first_chunk_is_full(kind):
    assert run_unprobed(kind).unpredicted == 25
