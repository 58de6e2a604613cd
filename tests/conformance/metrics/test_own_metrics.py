"""The package's own metrics: through the suite, and in properties that only they promise."""

import math
from functools import partial

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import fairstream_eval as fs
from fairstream_eval.conformance import metric_checks, parametrize_with_checks, strategies
from fairstream_eval.conformance.definition import RATES, Convention
from fairstream_eval.scores.running import RunningScore

# The properties below are those of rates whose denominators the predictions do not decide.
NOTIONS = [notion for notion in RATES if notion != "predictive_parity"]
few = settings(max_examples=20)
segmented_logs = strategies.logs(max_segments=4)


def scorer(notion, segmentation, **fixed):
    def score(y_true, y_pred, sensitive_features, **given):
        columns = {"y_true": y_true, "y_pred": y_pred, "sensitive_features": sensitive_features}
        card = fs.score(**columns, metrics=[notion], segmentations=[segmentation], **fixed, **given)
        return card[notion, segmentation].value

    score.__name__ = "_".join([segmentation, *fixed])
    return score


def suites():
    for notion in NOTIONS:
        yield metric_checks(scorer(notion, "ideal"), notion, drift_aware=True)
    # Tests below show, for every notion, that `full` is `ideal` on one segment, and that the
    # running estimate is the adaptive one. So each needs the laws for only some of the notions.
    for notion in ("demographic_parity", "equalized_odds"):
        yield metric_checks(scorer(notion, "full"), notion, validates=True)
    for notion in ("equal_opportunity", "equalized_odds"):
        yield metric_checks(scorer(notion, "adaptive"), notion, estimate=True)
    for notion in ("disparate_impact", "equalized_odds"):
        protected = scorer(notion, "ideal", protected="F")
        yield metric_checks(protected, notion, drift_aware=True, protected="F")
    yield metric_checks(scorer("predictive_parity", "ideal"), "predictive_parity", drift_aware=True)
    yield metric_checks(scorer("impact_ratio", "full"), "disparate_impact", ratio=True)
    exact = RunningScore("equalized_odds", segmentation="full")
    yield metric_checks(exact, "equalized_odds", validates=True)
    yield metric_checks(RunningScore, "demographic_parity", estimate=True)
    impact = partial(RunningScore, "disparate_impact", protected="F")
    yield metric_checks(impact, "disparate_impact", estimate=True, protected="F")


@parametrize_with_checks(*suites())
def test_law(check):
    check()


def scores(log, y_true=None, y_pred=None, **options):
    """By notion: the full and the ideal score."""
    card = fs.score(
        y_true=log.y_true if y_true is None else y_true,
        y_pred=log.y_pred if y_pred is None else y_pred,
        sensitive_features=log.sensitive_features,
        metrics=list(NOTIONS),
        **{"changepoints": log.changepoints, "segmentations": ["full", "ideal"], **options},
    )
    return {notion: [card[notion, name].value for name in ("full", "ideal")] for notion in NOTIONS}


@few
@given(segmented_logs, st.sampled_from([(-1, 1), (False, True), ("0", "1"), ("no", "yes"), (2, 1)]))
def test_any_label_encoding_gives_the_same_scores(log, classes):
    spelled = np.array(classes)
    encoded = scores(log, spelled[log.y_true], spelled[log.y_pred], pos_label=classes[1])
    np.testing.assert_equal(encoded, scores(log))


@few
@given(segmented_logs)
def test_one_segment_is_the_full_score(log):
    for full, ideal in scores(log, changepoints=[]).values():
        np.testing.assert_equal(ideal, full)


@few
@given(strategies.logs(min_groups=3, max_segments=3, max_count=1))
def test_a_segment_compares_the_groups_that_have_a_rate(log):
    for notion, (_, ideal) in scores(log).items():
        expected = Convention(notion).readings(log)[0]
        assert ideal == pytest.approx(math.nan if expected is None else expected, nan_ok=True)


@few
@given(strategies.cancelling_streams())
def test_mirrored_halves_score_nothing_in_full_and_their_whole_gap_in_segments(log):
    half = scores(log.with_rows(log.rows[: len(log) // 2]))
    for notion, (full, ideal) in scores(log).items():
        assert full == pytest.approx(0)
        assert ideal == pytest.approx(half[notion][0])
        assert ideal > 0


@few
@given(strategies.composition_shifts())
def test_moving_shares_give_the_full_score_a_gap_that_no_segment_has(log):
    for full, ideal in scores(log).values():
        assert full > 0
        assert ideal == pytest.approx(0)


@few
@given(st.lists(st.lists(st.integers(0, 5), min_size=6, max_size=6), min_size=1, max_size=4))
def test_with_steady_shares_segments_show_at_least_the_full_gap(accepted):
    hits = np.reshape(accepted, (-1, 3, 2))
    sizes = np.array([[5, 7], [9, 5], [6, 11]])  # by group and label, the same in each segment
    log = strategies.Log.from_counts(np.stack([sizes - hits, hits], axis=-1))
    for notion, (full, ideal) in scores(log).items():
        assert notion == "disparate_impact" or ideal >= full - 1e-12


@few
@given(strategies.logs(max_groups=3, min_count=1, max_count=20), st.integers(1, 40))
def test_every_segmentation_stays_within_bounds(log, window):
    columns = {name: getattr(log, name) for name in ("y_true", "y_pred", "sensitive_features")}
    for cell in fs.score(**columns, window=window):
        assert 0 <= cell.coverage <= 1
        assert math.isnan(cell.value) or 0 <= cell.low <= cell.value <= cell.high <= 1


@few
@given(strategies.logs(max_segments=3, max_count=30), st.sampled_from(list(NOTIONS)))
def test_the_running_estimate_is_the_batch_estimate(log, notion):
    columns, running = (log.y_true, log.y_pred, log.sensitive_features), RunningScore(notion)
    for row in zip(*columns, strict=True):
        running.update(*row)
    assert running.get() == pytest.approx(scorer(notion, "adaptive")(*columns), nan_ok=True)
