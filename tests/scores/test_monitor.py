import datetime
import json
import os
import pickle
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import fairstream_eval as fs

STORED = Path(__file__).parents[1] / "stored"


@pytest.fixture
def random():
    return np.random.default_rng(0)


def changing(random, fair, unfair, gap=0.4, names=("F", "M")):
    """Labels, predictions and groups. After the fair rows, the first group's rate drops."""
    groups = random.choice(names, fair + unfair)
    late = np.arange(len(groups)) >= fair
    predictions = random.random(len(groups)) < 0.6 - gap * (late & (groups == names[0]))
    return random.random(len(groups)) < 0.5, predictions, groups


def watched(*columns, time=None, ids=None, within=None, **options):
    monitor = fs.Monitor(**options)
    monitor.update_many(*columns, time=time, ids=ids, within=within)
    return monitor


def test_the_alarm_says_when_since_when_and_between_whom(random):
    times = pd.date_range("2026-01-01", periods=23_000, freq="min")
    alarm = watched(*changing(random, 20_000, 3_000), time=times).alarm
    assert alarm.groups == ("M", "F")
    assert 20_000 < alarm.row < 21_000
    assert alarm.since == pytest.approx(20_000, abs=300)
    assert (alarm.time, alarm.since_time) == (times[alarm.row], times[alarm.since])
    assert "positive rate has been higher for 'M' than for 'F'" in str(alarm)


@pytest.mark.parametrize("names", [(63, 0, 7), ("c", "a", "b"), ("ab", "a"), (1.5, -1), range(7)])
@pytest.mark.parametrize("late_group", [False, True])
def test_arrays_give_the_alarm_of_lists(random, names, late_group):
    columns = changing(random, 1_500, 6_000, names=names)
    if late_group:
        columns[2][:1_200] = names[1]
    alarm = watched(*columns, metric="equal_fpr").alarm
    assert alarm.lower == str(names[0])
    assert alarm == watched(*(column.tolist() for column in columns), metric="equal_fpr").alarm


def test_a_gap_just_beyond_the_limit_is_found(random):
    assert watched(*changing(random, 0, 200_000, gap=0.125, names=(0, 1))).alarm.lower == "0"


def test_a_long_fair_past_delays_little_and_takes_no_memory(random):
    labels, predictions, groups = changing(random, 200_000, 500, gap=0.6, names=(0, 1))
    monitor = watched(labels[:200_000], predictions[:200_000], groups[:200_000])
    assert monitor.alarm is None
    assert len(pickle.dumps(monitor)) < 100_000
    monitor.update_many(None, predictions[200_000:], groups[200_000:])
    assert monitor.alarm.lower == "0"


def test_one_of_fifty_groups_is_found(random):
    assert watched(*changing(random, 0, 20_000, names=range(50))).alarm.lower == "0"


def test_two_groups_on_either_side_of_a_third_are_found(random):
    groups = random.integers(3, size=60_000)
    alarm = watched(None, random.random(60_000) < 0.41 + 0.09 * groups, groups).alarm
    assert alarm.groups == ("2", "0")


def test_scattered_repeats_count_once_but_a_change_for_the_same_people_is_found(random):
    groups, accepted = np.repeat([0, 1], 5), np.array([0, 0, 1, 1, 0, 1, 1, 1, 0, 1])
    ids = random.integers(10, size=3_000)
    assert watched(None, accepted[ids], groups[ids]).alarm
    assert not watched(None, accepted[ids], groups[ids], ids=ids).alarm

    _, accepted, groups = changing(random, 1_000, 0)
    shut_out = accepted & (groups == "M")
    predictions = np.r_[np.tile(accepted, 5), np.tile(shut_out, 4)]
    alarm = watched(None, predictions, np.tile(groups, 9), ids=np.arange(9_000) % 1_000).alarm
    assert alarm.row > 5_000


def test_error_rates_use_the_rows_whose_labels_have_arrived(random):
    labels, predictions, groups = changing(random, 0, 2_000)
    monitor = watched(None, predictions, groups, metric="equal_opportunity")
    assert (monitor.alarm, monitor.comparisons) == (None, {"F": 0, "M": 0})
    monitor.update_many(labels, predictions, groups)
    assert monitor.alarm.rate == "true-positive rate"


def test_each_metric_watches_its_own_rows(random):
    labels, predictions, groups = changing(random, 6_000, 0)
    predictions &= labels | (groups == "M")  # no false positives among women
    own = fs.Metric("specificity", rate=lambda tp, fp, fn, tn: (tn, tn + fp))
    metrics = "equal_opportunity", "equal_fpr", "equalized_odds", "predictive_parity", own
    alarms = [watched(labels, predictions, groups, metric=metric).alarm for metric in metrics]
    assert [alarm and alarm.higher for alarm in alarms] == [None, "M", "M", "F", "F"]


def test_a_group_that_gets_no_answers_raises_the_alarm(random):
    _, predictions, groups = changing(random, 2_000, 0, names=("A", "B", "C"))
    alarm = watched(None, np.where(groups == "C", None, predictions), groups).alarm
    assert (alarm.lower, alarm.rate) == ("C", "share of rows with a prediction")


def test_a_reset_starts_afresh_and_goes_on_counting(random):
    columns = changing(random, 0, 1_001)
    monitor = watched(*columns)
    first = monitor.alarm
    monitor.reset()
    assert monitor.alarm is None
    monitor.update_many(*columns)
    assert monitor.alarm == replace(first, row=first.row + 1_001, since=first.since + 1_001)


def test_protected_groups_stand_against_everyone_else(random):
    columns = changing(random, 0, 11_000, names=("a", "b", "c"))
    assert watched(*columns, protected=["a", "b"]).alarm.groups == ("everyone else", "a or b")
    with pytest.raises(fs.InputError, match="'z' has never occurred"):
        _ = watched(*columns, protected="z").alarm


def test_spellings_mean_the_same_in_every_call():
    monitor = fs.Monitor(pos_label="yes")
    monitor.update("no", "yes", "Female")
    monitor.update(float("nan"), np.array(["no"]), " female")
    monitor.update_many([], [], [])
    monitor.update_many(None, ["Yes", "no"], ["FEMALE", "Male"])
    assert (monitor.n_rows, list(monitor.comparisons)) == (4, ["Female", "Male"])


@pytest.mark.parametrize(
    ("row", "message"),
    [((1, 0.7, "F"), "threshold"), ((1, 2, "F"), "third value"), ((1, 1, None), "missing value")],
)
def test_a_bad_row_is_refused_and_changes_nothing(row, message):
    monitor = fs.Monitor()
    monitor.update(0, 0, "F")
    monitor.update(1, 1, "F")
    with pytest.raises(fs.InputError, match=message):
        monitor.update(*row)
    assert monitor.n_rows == 2


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"metric": "impact_ratio"}, "four-fifths"),
        ({"limit": 10}, "must be a fraction"),
        ({"protected": "a", "reference": "a"}, "both protected and the reference"),
        ({"alpha": 0}, "alpha must be"),
    ],
)
def test_bad_options_are_refused(options, message):
    with pytest.raises(fs.InputError, match=message):
        fs.Monitor(**options)


@pytest.mark.parametrize("unfair", [0, 3_000])
def test_days_that_are_sorted_by_group_and_decision_raise_the_same_alarms(random, unfair):
    _, predictions, groups = changing(random, 10_000, unfair)
    days = np.arange(len(groups)) // 100
    rows = np.lexsort([predictions, groups, days])
    alarm = watched(None, predictions[rows], groups[rows], time=days).alarm
    log = pd.DataFrame({"p": predictions[rows], "g": groups[rows], "day": days})
    (monitor := fs.Monitor()).update_trace(fs.read_log(log, prediction="p", group="g", time="day"))
    assert bool(alarm) == bool(monitor.alarm) == bool(unfair)


def test_a_few_newcomers_do_not_hide_what_happens_to_known_people(random):
    rows = np.arange(24_000)
    ids = np.where(random.random(24_000) < 0.02, 1_000 + rows, random.integers(1_000, size=24_000))
    refused = (ids % 2 == 0) & (ids < 1_000) & (rows >= 20_000)
    alarm = watched(None, (ids % 4 < 2) & ~refused, ids % 2, ids=ids).alarm
    assert 20_000 < alarm.row < 23_000


@pytest.mark.parametrize(("accepted", "alarms"), [(35, False), (0, True)])
def test_blocks_that_are_sorted_by_group_and_decision_need_no_times(accepted, alarms):
    block = np.r_[np.arange(50) < 35, np.arange(50) < accepted]
    monitor = watched(None, np.tile(block, 60), np.arange(6_000) // 50 % 2)
    assert bool(monitor.alarm) == alarms


def test_the_alarm_gives_rates_that_a_pivot_table_reproduces(random):
    labels, predictions, groups = changing(random, 5_000, 3_000, names=("F", "M", "X"))
    alarm = watched(labels, predictions, groups, metric="equal_opportunity").alarm
    log = pd.DataFrame({"y": labels, "p": predictions, "g": groups}).loc[alarm.since : alarm.row]
    table = log[log["y"]].groupby("g")["p"].agg(["mean", "size"]).loc[list(alarm.groups)]
    assert alarm.rates == pytest.approx(table["mean"].to_dict())
    assert alarm.sizes == table["size"].to_dict()
    assert alarm.value == pytest.approx(table["mean"].iloc[0] - table["mean"].iloc[1])
    assert f"{alarm.rates['F']:.3f} of {alarm.sizes['F']} rows" in str(alarm)


@pytest.mark.parametrize(
    ("metric", "names", "with_ids", "n_strata"),
    [
        ("demographic_parity", ("F", "M"), False, 0),
        ("equalized_odds", tuple("edcba"), False, 0),
        ("equalized_odds", ("F", "M"), True, 0),
        ("demographic_parity", tuple("cba"), True, 20),
    ],
)
def test_the_alarm_is_the_same_however_the_rows_arrive(
    random, metric, names, with_ids, n_strata, tmp_path
):
    labels, predictions, groups = changing(random, 1_000, 3_000, gap=0.6, names=names)
    predictions = np.where(random.random(4_000) < 0.02, None, predictions)
    ids = random.integers(5_000, size=4_000) if with_ids else np.full(4_000, None)
    strata = random.integers(n_strata, size=4_000) if n_strata else np.full(4_000, None)
    times, rows = np.arange(4_000) / 2, np.arange(4_000)

    def add(monitor, part):
        within = strata[part] if n_strata else None
        extras = {"ids": ids[part], "time": pd.Series(times[part], part[::-1]), "within": within}
        monitor.update_many(labels[part], predictions[part], groups[part], **extras)
        return monitor

    whole = add(fs.Monitor(metric), rows).alarm
    assert (whole.time, whole.since_time) == (whole.row / 2, whole.since / 2)
    singly, in_parts = fs.Monitor(metric), fs.Monitor(metric)
    for row in rows:
        extras = {"id": ids[row], "time": times[row], "within": strata[row]}
        singly.update(labels[row], predictions[row], groups[row], **extras)
        if singly.alarm:
            break
    for part in np.array_split(rows, 7):
        add(pickle.loads(pickle.dumps(in_parts)), part).save(tmp_path / "state.json")
        in_parts = fs.Monitor.load(tmp_path / "state.json")
    assert singly.alarm == in_parts.alarm == whole
    assert (row, in_parts.n_rows) == (whole.row, 4_000)


def at_the_limit(random, kind, rows=3_000):
    gap, share, rate, person = 0.1, 0.5, 0.5, np.arange(rows)
    if kind == "flipping":
        gap = np.where(person // 500 % 2, 0.1, -0.1)
    if kind == "small group and rare positives":
        share, rate = 0.05, 0.06
    if kind == "repeats":
        person = np.repeat(person, random.geometric(0.2, rows))[:rows]
    groups = (random.random(rows) < share) * 1
    return None, (random.random(rows) < rate + gap * (groups - 0.5))[person], groups[person]


@pytest.mark.parametrize(
    "kind", ["steady", "flipping", "small group and rare positives", "repeats"]
)
def test_false_alarms_keep_their_rate(random, kind):
    alarms = [watched(*at_the_limit(random, kind), alpha=0.3).alarm for _ in range(100)]
    assert 0 < np.mean([alarm is not None for alarm in alarms]) <= 0.3


@pytest.mark.parametrize(("fair", "gap", "most"), [(0, 0.3, 288), (20_000, 0.3, 800)])
def test_it_rings_soon(random, fair, gap, most):
    rows = [watched(*changing(random, fair, 2_000, gap, (0, 1))).alarm.row for _ in range(40)]
    assert np.median(rows) - fair < most


def test_a_gap_between_branches_rings_unless_the_user_allows_for_them(random):
    strict = np.repeat(random.random(200) < 0.5, 100)
    groups = np.where(random.random(20_000) < np.where(strict, 0.8, 0.2), "B", "A")
    accepted = random.random(20_000) < np.where(strict, 0.2, 0.7)
    assert watched(None, accepted, groups).alarm.groups == ("A", "B")
    assert watched(None, accepted, groups, within=strict).alarm is None


def test_opposite_gaps_in_strata_do_not_cancel(random):
    groups, sites = random.choice(["A", "B"], 4_000), random.choice(["east", "west"], 4_000)
    accepted = random.random(4_000) < np.where((groups == "A") == (sites == "east"), 0.65, 0.35)
    assert watched(None, accepted, groups).alarm is None
    alarm = watched(None, accepted, groups, within=sites).alarm
    assert (alarm.stratum, alarm.higher) in [("east", "A"), ("west", "B")]
    rows = (np.arange(4_000) <= alarm.row) & (sites == alarm.stratum) & (groups == "A")
    assert alarm.rates["A"] == pytest.approx(accepted[alarm.since :][rows[alarm.since :]].mean())


@pytest.mark.parametrize("gap", [0, 0.25])
def test_many_small_strata_add_up(random, gap):
    times = pd.date_range("2026-01-01", periods=9_600, freq="30min")
    alarm = watched(*changing(random, 0, 9_600, gap), time=times, within="day").alarm
    assert bool(alarm) == bool(gap)


def test_too_many_strata_are_refused_and_change_nothing(random):
    monitor = fs.Monitor()
    with pytest.raises(fs.InputError, match="5,000 strata times groups"):
        monitor.update_many(*changing(random, 3_000, 0), within=np.arange(3_000))
    assert (monitor.n_rows, monitor.comparisons) == (0, {})


def test_only_gaps_to_the_reference_count(random):
    groups = random.choice(["a", "b", "c"], 30_000)
    accepted = random.random(30_000) < np.select([groups == "a", groups == "b"], [0.41, 0.5], 0.59)
    assert watched(None, accepted, groups, reference="b").alarm is None
    assert watched(None, accepted, groups, reference="c").alarm.groups == ("c", "a")
    assert watched(None, accepted, groups, reference="c", protected="b").alarm is None
    log = pd.DataFrame({"p": accepted, "g": groups})
    (monitor := fs.Monitor()).update_trace(
        fs.read_log(log, prediction="p", group="g", reference="b")
    )
    assert monitor.alarm is None


@pytest.mark.parametrize(
    ("rates", "options", "rings"),
    [
        ((0.03, 0.08), {"metric": "impact_ratio", "limit": 0.8}, True),
        ((0.03, 0.08), {"metric": "impact_ratio", "limit": 0.8, "harmful": True}, False),
        ((0.8, 0.9), {"metric": "impact_ratio", "limit": 0.8}, False),
        ((0.8, 0.9), {"metric": "impact_ratio", "limit": 0.8, "harmful": True}, True),
        ((0.4, 0.7), {"metric": "disparate_impact", "limit": 0.5, "protected": 0}, False),
        ((0.4, 0.7), {"metric": "disparate_impact", "limit": 0.5, "protected": 1}, True),
    ],
)
def test_ratios(random, rates, options, rings):
    groups = random.integers(2, size=10_000)
    columns = None, random.random(10_000) < np.take(rates, groups), groups
    alarm = watched(*columns, **options).alarm
    assert bool(alarm) == rings
    if rings:
        high, low = alarm.rates.values()
        assert alarm.value == pytest.approx(
            high / low - 1 if "protected" in options else low / high
        )


def test_people_who_return_count(random):
    groups, again = np.repeat(random.integers(2, size=1_500), 2), np.arange(3_000) % 2 == 1
    accepted = (random.random(3_000) < 0.6) & ~(again & (groups == 0))
    assert watched(None, accepted, groups, ids=np.arange(3_000) // 2).alarm.lower == "0"


def test_the_same_few_people_do_not_add_up_to_many_rows(random):
    ids = random.integers(100, size=5_000)
    assert 40 < watched(None, ids % 4 < 2, ids % 2, ids=ids).comparisons["0"] <= 55


def test_labels_that_follow_the_predictions_are_refused(random):
    labels, predictions, groups = changing(random, 2_000, 0)
    monitor = watched(np.where(predictions, labels, None), predictions, groups, metric="equal_fpr")
    with pytest.raises(fs.InputError, match="gets labels more often"):
        _ = monitor.alarm


@pytest.mark.parametrize(
    "time",
    [
        np.datetime64("2026-01-01T10:00"),
        pd.Timestamp("2026-01-01", tz="UTC"),
        datetime.date(2026, 1, 1),
        np.int64(7),
        "Monday",
    ],
)
def test_a_saved_monitor_keeps_its_settings_and_times(random, time, tmp_path):
    metric = fs.Metric("npv", lambda tp, fp, fn, tn: (tn, tn + fp), contrast="ratio")
    options = {"alpha": 0.01, "protected": "F", "reference": "M", "pos_label": np.True_}
    columns = changing(random, 0, 2_000)
    monitor = watched(*columns, time=[time] * 2_000, metric=metric, limit=0.8, **options)
    monitor.save(tmp_path / "state.json")
    loaded = fs.Monitor.load(tmp_path / "state.json")
    assert (loaded.metric, loaded.limit, loaded.alarm) == (metric, 0.8, monitor.alarm)
    assert loaded.alarm.time == time
    assert all(getattr(loaded, name) == getattr(monitor, name) for name in options)


def test_the_stored_format_opens_and_goes_on(random):
    monitor = fs.Monitor.load(STORED / "monitor-v1.json")
    assert (monitor.n_rows, monitor.limit, monitor.alarm) == (300, 0.15, None)
    assert list(monitor.comparisons) == ["M", "F"]
    monitor.update_many(*changing(random, 0, 1_000), within=["east"] * 1_000)
    assert monitor.alarm.groups == ("M", "F")


def test_a_monitor_that_0_2_0_pickled_opens(random):
    monitor = fs.Monitor.load(STORED / "monitor-0.2.0-alarm.pickle")
    assert (monitor.n_rows, monitor.limit, monitor.alpha) == (1_500, 0.15, 0.01)
    assert (monitor.alarm.row, monitor.alarm.since) == (767, 480)
    assert monitor.alarm.time == pd.Timestamp("2026-01-01") + pd.Timedelta(hours=monitor.alarm.row)
    monitor.reset()
    monitor.update_many(None, ["yes", "no", "no"] * 100, ["F", "M", "X"] * 100)
    assert monitor.alarm.groups == ("F", "everyone else")


def test_rows_that_0_2_0_had_not_looked_at_still_raise_the_alarm():
    monitor = fs.Monitor.load(STORED / "monitor-0.2.0-unread.pickle")
    assert (monitor.n_rows, monitor.metric.name, monitor.alarm.higher) == (600, "specificity", "F")
    assert monitor.alarm.since_time == np.datetime64("2026-01-01")


def test_nothing_in_a_pickle_is_run(tmp_path):
    class MakesAFolder:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "made"),)

    (tmp_path / "state").write_bytes(pickle.dumps(MakesAFolder()))
    with pytest.raises(fs.InputError, match="not a saved monitor"):
        fs.Monitor.load(tmp_path / "state")
    assert not (tmp_path / "made").exists()


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda text: text[:200], "damaged"),
        (lambda text: "", "damaged"),
        (lambda text: text.replace('"edges"', '"edge"'), "damaged"),
        (lambda text: text.replace('"$array":[0,', '"$array":[', 1), "damaged"),
        (lambda text: json.dumps(json.loads(text) | {"format": 2}), "Upgrade"),
    ],
)
def test_a_file_that_cannot_be_used_is_refused(change, message, tmp_path):
    (tmp_path / "state").write_text(change((STORED / "monitor-v1.json").read_text()))
    with pytest.raises(fs.InputError, match=message):
        fs.Monitor.load(tmp_path / "state")
