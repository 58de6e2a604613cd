"""Error rates where few rows enter them, or where the labels follow the predictions."""

import numpy as np
import pytest

import fairstream_eval as fs

EO = "equal_opportunity"


def scored(metric, labels, predictions, groups, **options):
    log = {"y_true": labels, "y_pred": predictions, "sensitive_features": groups}
    return fs.score(**log, metrics=[metric], limits={metric: 0.1}, **options)


def fraud(gap, rows_a_day, n_rows=200_000):
    """Group 1 comes mostly by day, when more fraud is caught. That hides its gap, or makes one."""
    rng, day = np.random.default_rng(0), np.arange(n_rows) % rows_a_day < rows_a_day / 2
    groups, labels = rng.random(n_rows) < np.where(day, 0.75, 0.25), rng.random(n_rows) < 0.02
    caught = rng.random(n_rows) < np.where(day, 0.9, 0.4) - gap * groups
    return labels, caught & labels, groups


@pytest.mark.parametrize(("gap", "status"), [(0, "passed"), (0.25, "unfair")])
def test_a_daily_cycle_among_rare_positives_is_allowed_for_on_request(gap, status):
    columns, by_day = fraud(gap, 200), np.arange(200_000) % 200 < 100
    plain, named = scored(EO, *columns), scored(EO, *columns, within=by_day)
    assert plain[EO, "adaptive"].value == pytest.approx(0.25 - gap, abs=0.05)
    assert plain.verdict.findings[0].status != "passed"
    assert named[EO, "adaptive"].value == pytest.approx(gap, abs=0.04)
    assert named.verdict.findings[0].status == status


def test_labels_for_every_flag_and_a_few_others_prove_nothing():
    rng = np.random.default_rng(0)
    groups, labels = rng.integers(2, size=30_000), rng.random(30_000) < 0.01
    flags = rng.random(30_000) < np.where(labels, 0.8, 0.02 + 0.04 * groups)
    seen = np.where(flags | (rng.random(30_000) < 0.1), labels, np.nan)
    (found,) = scored("equal_fpr", seen, flags, groups).verdict.findings
    assert (found.status, found.score.low > 0.1) == ("inconclusive", True)
    assert "its errors are not known" in found.advice


def test_one_groups_refusals_without_labels_prove_nothing():
    groups, labels, accepted = np.random.default_rng(0).random((3, 20_000)) < 0.5
    seen = np.where(groups & ~accepted, np.nan, labels)
    (found,) = scored(EO, seen, accepted, groups).verdict.findings
    assert (found.status, found.score.low > 0.1) == ("inconclusive", True)


def test_a_rate_whose_rows_all_weigh_nothing_is_undefined():
    labels, groups = np.arange(40) % 10 == 0, np.arange(40) // 5 % 2
    card = scored(EO, labels, labels, groups, weights=1.5 * ~labels)
    assert (card.verdict.status, np.isnan(card[EO, "adaptive"].value)) == ("inconclusive", True)
