import math
from dataclasses import replace
from functools import cache
from itertools import permutations, product

import numpy as np
import pytest
from scipy import stats

import fairstream_eval as fs
from fairstream_eval.errors import InputError
from tests.report.outcomes import crashed, make_trace, outcome_of, quick

PARITY = "demographic_parity"


def rank_learners(outcomes, metric=None):
    return fs.Result(tuple(outcomes)).ranks(metric)


@cache
def steady(gap):
    return quick(gap, "", metrics=[PARITY, "impact_ratio", "kappa"])


def grid(gaps):
    """A row for each scenario and a column for each learner."""
    return [
        replace(steady(gap), learner=learner, scenario=f"scenario {index}")
        for index, row in enumerate(gaps)
        for learner, gap in zip("abcdefgh", row, strict=False)
    ]


def test_it_is_friedmans_test_also_with_ties():
    gaps = [[0.1, 0.2, 0.3, 0.4]] * 4 + [[0.2, 0.1, 0.4, 0.4], [0.1, 0.1, 0.2, 0.3]]
    ranks, expected = rank_learners(grid(gaps)), stats.friedmanchisquare(*np.transpose(gaps))
    assert ranks.statistic == pytest.approx(expected.statistic)
    means = stats.rankdata(gaps, axis=1).mean(axis=0)
    assert ranks.to_frame()["mean_rank"].tolist() == pytest.approx(means)
    # Demšar's table gives 2.569 for four learners at the 5% level.
    assert ranks.critical_difference == pytest.approx(2.569 * math.sqrt(4 * 5 / 36), abs=1e-3)
    assert ranks.different == [("a", "d"), ("b", "d")]
    assert "'a' is better than 'd'" in repr(ranks)


def test_a_higher_ratio_ranks_better():
    assert rank_learners(grid([[0.4, 0.1]]), "impact_ratio").mean_ranks == {"b": 1, "a": 2}


def test_a_figure_such_as_kappa_ranks_on_the_full_stream():
    trace = make_trace([0], rows=1_000)
    perfect = outcome_of(
        [replace(trace, predictions=trace.labels.astype("i1"))], metrics=["kappa"], limits=None
    )
    ranks = rank_learners([steady(0.1), perfect], "kappa")
    assert (ranks.segmentation, next(iter(ranks.mean_ranks))) == ("full", "Tree")


def test_no_result_ranks_last_however_good_the_rest_looks():
    fair = steady(0)
    halves = [replace(r.trace, predictions=r.trace.predictions.copy()) for r in fair.runs]
    for trace in halves:
        trace.predictions[:500] = -1
    outcomes = [
        replace(fair, learner="crashed at its third seed", error=crashed().error),
        outcome_of(halves, "answers half the rows", metrics=[PARITY]),
        replace(fair, learner="ran elsewhere", scenario="other"),
        replace(steady(0.4), learner="unfair"),
    ]
    assert rank_learners(outcomes).by_scenario.loc["switch"].tolist() == [3, 3, 3, 1]


def test_a_score_that_cannot_be_trusted_does_not_rank_well():
    fair = quick(0, "cannot be probed")
    for card in fair.cards:
        card.cells[PARITY, "adaptive"] = replace(card[PARITY, "adaptive"], obstacle="No probes.")
    assert rank_learners([fair, steady(0.4)]).mean_ranks["cannot be probed"] == 2


@pytest.mark.parametrize("gaps", [[[0.1, 0.2]], [[0.1, 0.1]] * 3])
def test_one_scenario_or_nothing_but_ties_is_no_evidence(gaps):
    ranks = rank_learners(grid(gaps))
    assert math.isnan(ranks.p_value)
    assert ranks.different == []


def test_it_refuses_what_cannot_be_ranked():
    for outcomes, metric, cause in [
        (grid([[0.1]]), None, "two learners"),
        (grid([[0.1, 0.2]]) * 2, None, "two results for a on scenario 0"),
        (grid([[0.1, 0.2]]), "f1", "unknown scored metric 'f1'"),
        ([crashed()], None, "no run finished"),
    ]:
        with pytest.raises(InputError, match=cause):
            rank_learners(outcomes, metric)


@pytest.mark.parametrize("scenarios", [4, 6, 12])
def test_for_two_learners_it_is_the_sign_test(scenarios):
    ranks = rank_learners(grid([[0.1, 0.3]] * scenarios))
    assert ranks.p_value == pytest.approx(2 * 0.5**scenarios)
    assert bool(ranks.different) == (scenarios > 4)


def test_the_p_value_is_the_share_of_all_shuffles():
    gaps = [[0.1, 0.2, 0.3], [0.1, 0.1, 0.3], [0.2, 0.1, 0.3], [0.1, 0.3, 0.2]]
    ranks = stats.rankdata(gaps, axis=1)
    spreads = np.array([np.sum(rows, axis=0).var() for rows in product(*map(permutations, ranks))])
    expected = np.mean(spreads >= ranks.sum(axis=0).var() - 1e-9)
    assert rank_learners(grid(gaps)).p_value == pytest.approx(expected)


def test_for_many_learners_and_scenarios_it_nears_the_approximation():
    gaps = np.random.default_rng(0).choice([0.1, 0.2, 0.3, 0.4], (20, 8))
    expected = stats.friedmanchisquare(*gaps.T).pvalue
    assert rank_learners(grid(gaps)).p_value == pytest.approx(expected, abs=0.02)


@pytest.mark.parametrize("limits", [None, fs.Limits()])
def test_a_coin_ranks_last_although_it_is_fair(limits):
    tosses = np.random.default_rng(0).integers(2, size=1_000, dtype=np.int8)
    coin = outcome_of([make_trace([0], rows=1_000, predictions=tosses)], "coin", limits=limits)
    outcomes = [coin, replace(steady(0.4), learner="unfair")]
    for metric in (PARITY, "balanced_accuracy"):
        assert rank_learners(outcomes, metric).mean_ranks == {"unfair": 1, "coin": 2}
