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


@pytest.mark.parametrize("rows_a_day", [200, 600])
@pytest.mark.parametrize("gap", [0, 0.25])
def test_a_daily_cycle_neither_makes_nor_hides_a_gap_among_rare_positives(gap, rows_a_day):
    columns = fraud(gap, rows_a_day)
    card = scored(EO, *columns, time=np.arange(200_000))
    assert card[EO, "full"].value == pytest.approx(0.25 - gap, abs=0.05)
    assert card[EO, "adaptive"].value == pytest.approx(gap, abs=0.06)
    assert (card.verdict.status == "unfair") == bool(gap)
    (monitor := fs.Monitor(EO)).update_many(*columns)
    assert bool(monitor.alarm) == bool(gap)


def test_the_monitor_chooses_the_same_rare_rows_however_they_are_given():
    columns, whole, parts = fraud(0.35, 200, 100_000), fs.Monitor(EO), fs.Monitor(EO)
    whole.update_many(*columns)
    for start in range(0, 100_000, 777):
        parts.update_many(*(column[start : start + 777] for column in columns))
        repr(parts)  # which settles the bets
    assert whole.alarm
    assert whole.alarm == parts.alarm


def test_labels_for_every_flag_and_a_few_others_prove_nothing():
    rng = np.random.default_rng(0)
    groups, labels = rng.integers(2, size=30_000), rng.random(30_000) < 0.01
    flags = rng.random(30_000) < np.where(labels, 0.8, 0.02 + 0.04 * groups)
    seen = np.where(flags | (rng.random(30_000) < 0.1), labels, np.nan)
    (found,) = scored("equal_fpr", seen, flags, groups).verdict.findings
    assert (found.status, found.score.low > 0.1) == ("inconclusive", True)
    assert "its errors are not known" in found.advice
    (monitor := fs.Monitor("equal_fpr")).update_many(seen, flags, groups)
    with pytest.raises(fs.InputError, match="gets labels more often"):
        print(monitor.alarm)


def test_nor_does_a_cycle_among_rare_positives_raise_an_alarm_beside_a_third_group():
    labels, caught, groups = fraud(0, 200)
    third = np.random.default_rng(1).random(len(groups)) < 0.5
    (monitor := fs.Monitor(EO)).update_many(labels, caught, np.where(third, 2, groups))
    assert monitor.alarm is None


def test_one_groups_refusals_without_labels_prove_nothing():
    groups, labels, accepted = np.random.default_rng(0).random((3, 20_000)) < 0.5
    seen = np.where(groups & ~accepted, np.nan, labels)
    (found,) = scored(EO, seen, accepted, groups).verdict.findings
    assert (found.status, found.score.low > 0.1) == ("inconclusive", True)


def test_a_rate_whose_rows_all_weigh_nothing_is_undefined():
    labels, groups = np.arange(40) % 10 == 0, np.arange(40) // 5 % 2
    card = scored(EO, labels, labels, groups, weights=1.5 * ~labels)
    assert (card.verdict.status, np.isnan(card[EO, "adaptive"].value)) == ("inconclusive", True)
