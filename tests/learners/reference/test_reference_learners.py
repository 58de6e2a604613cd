import pickle

import pytest

from fairstream_eval.conformance import check_learner
from fairstream_eval.errors import InputError
from fairstream_eval.learners import AdaptiveParity, Fabboo, Massaging, Reweighting
from tests.learners.small import SHORT

every_learner = pytest.mark.parametrize(
    "make",
    [
        lambda: AdaptiveParity(sensitive="group"),
        lambda: Fabboo("group", "B", n_models=3, seed=0),
        lambda: Reweighting("group", "B", chunk_size=50, seed=0),
        lambda: Massaging("group", "B", chunk_size=50, seed=0),
    ],
    ids=["adaptive-parity", "fabboo", "reweighting", "massaging"],
)


def predictions(model, rows):
    answers = []
    for x, y in rows:
        answers.append(model.predict_one(x))
        model.learn_one(x, y)
    return answers


@pytest.mark.parametrize("name", ["adaptive-parity", "fabboo", "reweighting", "massaging"])
def test_it_conforms(name):
    assert not check_learner(name).failures


@every_learner
def test_it_clones_pickles_and_agrees_with_its_probabilities(make):
    rows, model = list(SHORT.generate(0)), make()
    first = predictions(model, rows)
    assert set(first[-100:]) == {True, False}
    assert predictions(model.clone(), rows) == first
    for x, _ in rows[:50]:
        assert (model.predict_proba_one(x)[True] > 0.5) == model.predict_one(x)
    assert predictions(pickle.loads(pickle.dumps(model)), rows) == predictions(model, rows)


@every_learner
def test_it_takes_rows_with_columns_missing(make):
    rows = list(SHORT.generate(0))
    for row, (x, _) in enumerate(rows):
        del x[["experience", "region", "contract"][row % 3]]
    answers = predictions(make(), rows)[100:]
    assert sum(p == y for p, (_, y) in zip(answers, rows[100:], strict=True)) > 120


@every_learner
def test_it_refuses_other_labels(make):
    with pytest.raises(InputError, match="a label must be"):
        make().learn_one({"group": "A"}, ">50K")
