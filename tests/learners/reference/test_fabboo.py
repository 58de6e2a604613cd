import numpy as np
import pytest

from fairstream_eval.errors import InputError
from fairstream_eval.learners import Fabboo, load_learner
from fairstream_eval.learners.reference.forest import Forest, Leaves, find_split
from tests.learners.small import balanced_accuracy, gap, run_unprobed, switch


def test_parity_mode_closes_the_cumulative_gap_and_a_switch_defeats_it():
    trace = run_unprobed("fabboo", switch(3_000, 1_500))
    assert abs(gap(trace, slice(3_000))) < 0.02
    assert balanced_accuracy(trace) > 0.75
    assert gap(trace, slice(3_000, None)) < -0.2


def test_opportunity_mode_closes_only_the_gap_among_positives():
    trace = run_unprobed(load_learner("fabboo", params={"mode": "opportunity"}), switch(3_000))
    assert abs(gap(trace, among=trace.labels)) < 0.02
    assert gap(trace) > 0.1


@pytest.mark.parametrize("settings", [{"mode": "odds"}, {"gamma": 1}, {"n_models": 0}])
def test_bad_settings_are_refused(settings):
    with pytest.raises(InputError, match=next(iter(settings))):
        Fabboo("sex", **settings)


def leaf_that_learnt(rows):
    leaves = Leaves(())
    leaf = leaves.new()
    for x, y in rows:
        leaves.admit(x)
        leaves.learn(leaves.read(x, [leaf]), y, np.ones(1), patience=200)
    return leaves, leaf


def test_a_leaf_votes_by_naive_bayes():
    rows = [("a", 1, True), ("a", 3, True), ("b", 2, False), ("a", 6, False), ("b", 4, False)]
    leaves, leaf = leaf_that_learnt(({"kind": k, "size": size}, y) for k, size, y in rows)

    def density(mean, variance):
        return np.exp(-((2.5 - mean) ** 2) / (2 * variance)) / np.sqrt(variance)

    positive, negative = 2 * 3 / 4 * density(2, 1), 3 * 2 / 5 * density(4, 8 / 3)
    vote = leaves.read({"kind": "a", "size": 2.5}, [leaf]).bayes
    assert vote == pytest.approx([positive / (positive + negative)])


def test_a_leaf_splits_on_what_decides_the_label_and_waits_for_evidence():
    draws = np.random.default_rng(0).random((400, 3)).tolist()
    rows = [{"size": 1e9 + a, "kind": "xyz"[int(3 * b)], "noise": c} for a, b, c in draws]
    by_size = find_split(*leaf_that_learnt((x, x["size"] > 1e9 + 0.45) for x in rows))
    assert by_size.column == "size"
    assert by_size.threshold - 1e9 == pytest.approx(0.45, abs=0.05)
    by_kind = find_split(*leaf_that_learnt((x, x["kind"] == "y") for x in rows))
    assert by_kind.branches["y"].tolist() == [0, sum(x["kind"] == "y" for x in rows)]
    assert find_split(*leaf_that_learnt((x, row % 2 == 0) for row, x in enumerate(rows))) is None


def test_a_tree_replaces_itself_when_the_concept_reverses():
    forest, right = Forest(1, (), seed=0), []
    for row, kind in enumerate(np.random.default_rng(0).choice(["a", "b"], 3_000).tolist()):
        y = (kind == "a") == (row < 2_400)
        right.append((forest.votes({"kind": kind})[0] > 0.5) == y)
        forest.learn({"kind": kind}, y, np.ones(1))
    assert all(right[-100:])  # its old leaves alone would need 2,400 rows to be outvoted
