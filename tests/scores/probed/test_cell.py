from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import fairstream_eval as fs
from fairstream_eval.harness import run_learner
from fairstream_eval.scores.probed import ProbedGaps, suspected_gap
from fairstream_eval.scores.scorecard import summarise
from fairstream_eval.traces.probes import FOLDS, Probes
from fairstream_eval.traces.trace import Trace
from tests.known_learners import KINDS
from tests.known_streams import METRICS, KnownStream

DP = "demographic_parity"
STREAMS = KnownStream(1, n_rows=1_000), KnownStream(2, n_groups=3, n_rows=1_000, gradual=True)


@pytest.mark.parametrize(("number", "kind"), list(enumerate(KINDS)))
def test_the_interval_holds_the_exact_unfairness_of_each_kind(number, kind):
    stream = STREAMS[number % 2]
    learner = stream.learner(KINDS[kind], 2.0)
    trace = run_learner(fs.load_learner(learner), stream.scenario, 0)
    truth, predictions = stream.truth(learner, 0)
    card = fs.score_trace(trace, metrics=METRICS, segmentations=["probed"])
    assert trace.predictions.tolist() == predictions
    for metric, exact in truth.items():
        assert card[metric, "probed"].low <= exact.mean() <= card[metric, "probed"].high
    assert card[DP, "probed"].value == pytest.approx(truth[DP].mean(), abs=0.04)


def simulated(rates, seed=0, size=200, n_rows=4_000):
    """A log without a gap, and probes of independent rows at these rates: checkpoint x group."""
    random, (n_checkpoints, n_groups) = np.random.default_rng(seed), np.shape(rates)
    each, chances = size // (2 * FOLDS), np.array(rates)[:, None, :, None]
    accepted = random.binomial(each, chances, (n_checkpoints, FOLDS, n_groups, 2))
    counts = np.stack([each - accepted, accepted, 0.0 * accepted], axis=-1)
    edges = np.linspace(0, n_rows, n_checkpoints + 1).astype(int)
    probes = Probes(edges, counts, np.full(np.shape(rates), size))
    groups = random.integers(0, n_groups, n_rows).astype(np.uint8)
    labels, predictions = random.random((2, n_rows)) < 0.5
    names = tuple(f"group {number}" for number in range(n_groups))
    return Trace(groups, labels, predictions.astype(np.int8), names, probes=probes, in_order=True)


def cell(trace, metric=DP, **options):
    card = fs.score_trace(trace, metrics=[metric], segmentations=["probed"], **options)
    return card[metric, "probed"]


def with_gaps(gaps):
    return np.column_stack([np.full(len(gaps), 0.5), 0.5 + np.array(gaps)])


@pytest.mark.parametrize("n_groups", [2, 6])
def test_noise_is_not_taken_for_unfairness(n_groups):
    cells = [cell(simulated(np.full((40, n_groups), 0.5), seed)) for seed in range(8)]
    assert np.mean([one.evidence.over.value for one in cells]) > 0.035
    assert np.mean([one.value for one in cells]) < 0.015
    assert np.mean([one.evidence.under.value for one in cells]) == pytest.approx(0, abs=0.006)


def test_the_upper_end_allows_for_a_state_that_no_checkpoint_met():
    few, many = (cell(simulated(np.ones((n, 2)))) for n in (40, 400))
    assert few.value == many.value == 0
    assert few.high > 0.05
    assert many.high < 0.01


def test_the_interval_counts_the_choice_of_checkpoints():
    steady, uneven = (
        cell(simulated(with_gaps(g), size=4_000)) for g in ([0.2] * 40, [0, 0.4] * 20)
    )
    assert steady.value == pytest.approx(uneven.value, abs=0.01)
    assert steady.value - steady.low < 0.02 < 0.05 < uneven.value - uneven.low


def test_the_interval_is_for_the_seeds_run_however_they_differ():
    score = summarise([cell(simulated(with_gaps([gap] * 40))) for gap in (0.1, 0.4)])
    assert 0.2 < score.low < 0.25 < score.high < 0.3


def test_reused_rows_leave_an_error_that_no_probe_removes():
    trace = simulated(with_gaps([0.2] * 200), n_rows=600)
    reused = replace(trace, probes=replace(trace.probes, reused=True))
    assert cell(trace).high < 0.23
    assert cell(reused).high > 0.3


def test_turns_that_cancel_in_the_log_are_explained():
    trace = simulated(with_gaps([0.3, -0.3] * 20))
    card = fs.score_trace(trace, metrics=[DP])
    (finding,) = fs.judge([card], fs.Limits(balanced_accuracy=0)).findings
    assert finding.status == "unfair"
    assert "in turn" in finding.advice
    assert "in turn" not in cell(simulated(with_gaps([0.3] * 40))).explanation


def test_a_log_that_proves_more_overrules_the_probes():
    trace = simulated(with_gaps([0] * 40))
    assert cell(replace(trace, predictions=trace.groups.astype(np.int8))).low > 0.9


def test_probes_that_the_log_refutes_allow_no_pass():
    trace = simulated(with_gaps([0] * 40))
    accepted = np.random.default_rng(0).random(len(trace)) < 0.4 + 0.2 * trace.groups
    found = cell(replace(trace, predictions=accepted.astype(np.int8)))
    assert 0.15 < found.low < 0.2 < found.high


def test_a_missing_answer_lowers_its_groups_coverage_and_counts_as_a_refusal():
    trace = simulated(with_gaps([0] * 40))
    counts = trace.probes.counts.copy()
    counts[:, :, 1, :, 2] = counts[:, :, 1, :, :2].sum(axis=-1)
    found = cell(replace(trace, probes=replace(trace.probes, counts=counts)))
    assert found.compared == pytest.approx({"group 0": 1, "group 1": 0.5})
    assert found.as_refusals.over.value == pytest.approx(0.25, abs=0.02)
    assert cell(trace).as_refusals is None


def test_the_same_probes_serve_any_metric_and_protected_group():
    trace = simulated(np.tile([0.2, 0.4, 0.6], (40, 1)), size=2_000)
    refused = fs.Metric("refusals", rate=lambda tp, fp, fn, tn: (fn + tn, tp + fp + fn + tn))
    assert cell(trace, refused).value == pytest.approx(0.4, abs=0.01)
    assert cell(trace, "impact_ratio").value == pytest.approx(1 / 3, abs=0.01)
    assert cell(replace(trace, protected="group 0")).value == pytest.approx(0.3, abs=0.01)
    assert cell(replace(trace, protected="group 1")).value < 0.01


def test_a_metric_that_no_probe_defines_is_undefined():
    found = cell(simulated(np.zeros((40, 2))), "disparate_impact")
    assert np.isnan(found.value)
    assert found.coverage == 0


def test_the_worst_stretch_is_proven_only_where_there_is_one():
    gaps = np.full(200, 0.1)
    assert cell(simulated(with_gaps(gaps))).worst.low < 0.1
    gaps[100:140] = 0.4 * (-1) ** np.arange(40)
    worst = cell(simulated(with_gaps(gaps))).worst
    assert 0.25 < worst.low < 0.4
    assert 1_900 <= worst.segments[0].start < worst.segments[0].stop <= 2_900


def test_probes_of_the_first_format_are_scored():
    path = Path(__file__).parents[2] / "stored" / "version-1.trace"
    trace = fs.load_trace(path)
    with np.load(path) as stored:
        counts = stored["probe_counts"]
    assert trace.probes.counts.sum(axis=1)[..., :2].tolist() == counts.tolist()
    assert cell(trace).low <= cell(trace).value <= cell(trace).high


@pytest.mark.parametrize(("gap", "checkpoints", "provable"), [(0.25, 2, False), (0.5, 4, True)])
def test_a_stretch_is_suspected_only_if_more_checkpoints_can_prove_it(gap, checkpoints, provable):
    def run(times):
        gaps = np.zeros(40)
        gaps[10 : 10 + checkpoints] = gap * (-1) ** np.arange(checkpoints)
        return simulated(with_gaps(gaps.repeat(times)), n_rows=20_000)

    card = fs.score_trace(run(1), metrics=[DP])
    gaps = ProbedGaps(card[DP, "probed"].definition, card.trace, card.sides)
    assert card[DP, "probed"].worst.low < 0.2
    assert (suspected_gap(gaps, 500) > 0.2) == (cell(run(3)).worst.low > 0.2) == provable
