import math
from dataclasses import replace

import numpy as np
import pytest
from scipy import stats

import fairstream_eval as fs
from fairstream_eval import compare
from fairstream_eval.errors import InputError
from tests.report.outcomes import crashed, make_trace, outcome_of

PARITY = "demographic_parity"


def learner(name, gap, seeds=range(4)):
    traces = [make_trace([gap], seed, rows=2_000) for seed in seeds]
    return outcome_of(
        traces, name, metrics=[PARITY, "disparate_impact"], segmentations=["adaptive"]
    )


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


def test_one_generated_stream_gives_no_interval():
    parity = compare(learner("a", 0.3, [0]), learner("b", 0.1, [0]))[0]
    assert parity.difference < -0.1
    assert math.isnan(parity.low)
    assert parity.better is None


def on_a_table(name, *traces, metrics=(PARITY,)):
    outcome = outcome_of(traces, name, metrics=metrics, segmentations=["adaptive"])
    return replace(outcome, independent_seeds=False)


@pytest.mark.parametrize("signs", [[1], [1, -1]], ids=["steady", "switch"])
def test_on_a_table_the_interval_matches_the_spread_between_tables(signs):
    found = [
        compare(
            on_a_table(g, make_trace(np.multiply(signs, float(g)), seed)) for g in ("0.3", "0.2")
        )
        for seed in range(40)
    ]
    low, difference, high = np.transpose([(d.low, d.difference, d.high) for d, _ in found])
    assert np.mean((low <= -0.1) & (high >= -0.1)) >= 0.9
    assert np.mean(high - low) / 2 == pytest.approx(2.1 * difference.std(), rel=0.35)
    assert {parity.better for parity, _ in found} == {"0.2"}


def test_more_seeds_on_the_same_rows_are_no_more_evidence():
    def width(seeds):
        a, b = (on_a_table(str(g), *[make_trace([g])] * seeds) for g in (0.3, 0.2))
        return [one.high - one.low for one in compare(a, b)]

    assert width(3) == pytest.approx(width(1))


def test_rows_that_repeat_are_no_more_evidence():
    def width(repeats):
        outcomes = []
        for trace in (make_trace([gap], rows=2_000) for gap in (0.3, 0.2)):
            names = ("groups", "labels", "predictions")
            longer = replace(trace, **{n: getattr(trace, n).repeat(repeats) for n in names})
            outcomes.append(on_a_table(str(len(outcomes)), longer))
        accuracy = compare(outcomes)[-1]
        return accuracy.high - accuracy.low

    assert width(9) > 0.6 * width(1)  # Independent rows would give a third.


def test_a_cost_has_no_interval_on_a_table():
    pair = (
        on_a_table(str(s), make_trace([0], seconds=s), metrics=[PARITY, "run_time"]) for s in (1, 2)
    )
    time = compare(pair)[1]
    assert (time.difference, math.isnan(time.low), time.better) == (1, True, None)


def test_a_learner_below_the_floor_is_never_the_better_one():
    unfair = learner("unfair", 0.3)
    traces = [replace(run.trace, predictions=0 * run.trace.predictions) for run in unfair.runs]
    parity = compare(unfair, outcome_of(traces, "refuses"))[0]
    assert parity.high < 0
    assert parity.better is None


def test_each_side_keeps_its_settings():
    outcomes = [
        replace(learner(name, gap, [0]), settings=fs.Settings(label_delay=delay))
        for name, gap, delay in [("a", 0.1, 0), ("b", 0.2, 0), ("a", 0.3, 500)]
    ]
    late, now, other = "a (label_delay=500)", "a (label_delay=0)", "b (label_delay=0)"
    pairs = {(d.learner, d.against) for d in compare(outcomes)}
    assert pairs == {(other, now), (late, now), (late, other)}
    assert {d.learner for d in compare(outcomes, against=now)} == {other, late}
    assert {d.against for d in compare(outcomes, against="b")} == {other}


def test_a_learner_can_be_compared_with_its_earlier_self():
    parity = compare(learner("a", 0.3), learner("a", 0.1))[0]
    assert (parity.learner, parity.against, parity.better) == ("a #2", "a #1", "a #2")


def test_a_name_stays_text():
    comparison = compare(learner("\x1b[2J<b>", 0.3, [0]), learner("b", 0.1, [0]))
    assert r"\x1b[2J<b>" in repr(comparison)
    assert "\x1b" not in repr(comparison) + comparison._repr_html_()
    assert "<b>" not in comparison._repr_html_()


def test_an_infinite_score_is_not_left_out():
    traces = [run.trace for run in learner("b", 0).runs]
    traces[0] = replace(traces[0], predictions=traces[0].predictions * (traces[0].groups == 0))
    impact = compare(learner("a", 0.3), outcome_of(traces, "b"))[1]
    assert (impact.difference, impact.better) == (math.inf, None)


def test_it_refuses_what_cannot_be_paired():
    one = learner("a", 0, [0])
    for other in (learner("other rows", 0, [1]), replace(crashed(), scenario=one.scenario)):
        with pytest.raises(InputError, match="two learners"):
            compare(one, other)
    with pytest.raises(InputError, match="unknown learner"):
        compare(one, against="b")
    with pytest.raises(InputError, match="not a str"):
        compare("a")


def test_a_segmentation_that_was_not_scored_is_refused():
    with pytest.raises(InputError, match="scored with the segmentation 'probed'"):
        compare(learner("a", 0.2, [0]), learner("b", 0.2, [0]), segmentation="probed")


def test_without_the_judged_score_the_rest_is_still_compared(tmp_path):
    scoring = {"metrics": [PARITY], "segmentations": ["window"], "limits": None}
    result = fs.Result(tuple(outcome_of([make_trace([0.2])], name, **scoring) for name in "ab"))
    assert [one.metric for one in result.compare()] == ["balanced_accuracy"]
    assert result.compare(segmentation="window")[0].metric == PARITY
    result.report(tmp_path / "r.json")
    assert "comparison" in (tmp_path / "r.json").read_text()
