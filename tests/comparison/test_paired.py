import math
from dataclasses import replace

import pytest
from scipy import stats

from fairstream_eval.comparison.significance import compare
from fairstream_eval.errors import InputError
from tests.report.outcomes import crashed, make_trace, outcome_of

PARITY = "demographic_parity"


def learner(name, gap, seeds=range(4)):
    traces = [make_trace([gap], seed, rows=2_000) for seed in seeds]
    return outcome_of(traces, name, metrics=[PARITY, "disparate_impact"])


def test_it_is_the_paired_t_interval_on_the_shared_seeds():
    old, new = learner("old", 0.3), learner("new", 0.2, range(6))
    parity, _, accuracy = compare([old, new])
    scores = [[run.card[PARITY, "adaptive"].value for run in o.runs[:4]] for o in (new, old)]
    expected = stats.ttest_rel(*scores).confidence_interval()
    assert (parity.low, parity.high) == pytest.approx(tuple(expected), abs=1e-6)
    assert (parity.learner, parity.against, parity.seeds, parity.better) == ("new", "old", 4, "new")
    assert accuracy.metric == "balanced_accuracy"


def test_higher_accuracy_is_better():
    plain = learner("plain", 0)
    traces = [replace(run.trace, predictions=run.trace.labels.astype("i1")) for run in plain.runs]
    assert compare(plain, outcome_of(traces, "perfect"))[-1].better == "perfect"


def test_equal_learners_have_no_better_one():
    assert {d.better for d in compare(learner("a", 0.2), learner("b", 0.2))} == {None}


def test_all_pairs_or_each_against_one():
    outcomes = [learner(name, 0.2, [0]) for name in "abc"]
    frame = compare(outcomes).to_frame()
    assert set(frame["learner"] + frame["against"]) == {"ba", "ca", "cb"}
    assert {d.learner + d.against for d in compare(outcomes, against="b")} == {"ab", "cb"}


@pytest.mark.parametrize(("seeds", "independent"), [([0], True), ([0, 1, 2], False)])
def test_one_set_of_rows_gives_no_interval(seeds, independent):
    pair = learner("a", 0.3, seeds), learner("b", 0.1, seeds)
    parity = compare(replace(outcome, independent_seeds=independent) for outcome in pair)[0]
    assert parity.difference < -0.1
    assert math.isnan(parity.low)
    assert parity.better is None


def test_an_infinite_score_is_not_left_out():
    traces = [run.trace for run in learner("b", 0).runs]
    traces[0] = replace(traces[0], predictions=traces[0].predictions * (traces[0].groups == 0))
    impact = compare(learner("a", 0.3), outcome_of(traces, "b"))[1]
    assert (impact.difference, impact.better) == (math.inf, None)


def test_it_refuses_what_cannot_be_paired():
    one = learner("a", 0, [0])
    for other in (one, learner("other rows", 0, [1]), replace(crashed(), scenario=one.scenario)):
        with pytest.raises(InputError, match="two learners"):
            compare(one, other)
    with pytest.raises(InputError, match="unknown learner"):
        compare(one, against="b")
    with pytest.raises(InputError, match="not a str"):
        compare("a")


def test_a_segmentation_that_was_not_scored_is_refused():
    with pytest.raises(InputError, match="scored with the segmentation 'probed'"):
        compare(learner("a", 0.2, [0]), learner("b", 0.2, [0]), segmentation="probed")
