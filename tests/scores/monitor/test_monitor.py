import pickle
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import fairstream_eval as fs
from fairstream_eval.scores.monitor import people


@pytest.fixture
def random():
    return np.random.default_rng(0)


def changing(random, fair, unfair, gap=0.4, names=("F", "M")):
    """Labels, predictions and groups. After the fair rows, the first group's rate drops."""
    groups = random.choice(names, fair + unfair)
    late = np.arange(len(groups)) >= fair
    predictions = random.random(len(groups)) < 0.6 - gap * (late & (groups == names[0]))
    return random.random(len(groups)) < 0.5, predictions, groups


def watched(*columns, time=None, ids=None, **options):
    monitor = fs.Monitor(**options)
    monitor.update_many(*columns, time=time, ids=ids)
    return monitor


def test_the_alarm_says_when_since_when_and_between_whom(random):
    times = pd.date_range("2026-01-01", periods=23_000, freq="min")
    alarm = watched(*changing(random, 20_000, 3_000), time=times).alarm
    assert alarm.groups == ("M", "F")
    assert 20_000 < alarm.row < 21_000
    assert alarm.since == pytest.approx(20_000, abs=300)
    assert (alarm.time, alarm.since_time) == (times[alarm.row], times[alarm.since])
    assert "positive rate has been higher for 'M' than for 'F'" in str(alarm)


@pytest.mark.parametrize("metric", ["demographic_parity", "equalized_odds"])
@pytest.mark.parametrize("names", [("F", "M"), tuple("edcba")])
@pytest.mark.parametrize("with_ids", [False, True])
def test_the_alarm_is_the_same_however_the_rows_arrive(
    random, metric, names, with_ids, monkeypatch
):
    monkeypatch.setattr(people, "MAX_PEOPLE", 1_500)
    labels, predictions, groups = changing(random, 1_500, 3_000, gap=0.6, names=names)
    predictions = np.where(random.random(4_500) < 0.02, None, predictions)
    ids = random.integers(10_000, size=4_500) if with_ids else np.full(4_500, None)
    times = pd.Series(np.arange(4_500) / 2, index=random.permutation(4_500))
    known = ids if with_ids else None
    whole = watched(labels, predictions, groups, metric=metric, ids=known, time=times).alarm
    assert (whole.time, whole.since_time) == (whole.row / 2, whole.since / 2)

    singly, in_parts, rang = fs.Monitor(metric), fs.Monitor(metric), None
    for row, (*values, person) in enumerate(zip(labels, predictions, groups, ids, strict=True)):
        singly.update(*values, id=person, time=row / 2)
        if singly.alarm:
            rang = row
            break
    for part in np.array_split(np.arange(4_500), 7):
        in_parts = pickle.loads(pickle.dumps(in_parts))
        in_parts.update_many(
            labels[part], predictions[part], groups[part], ids=ids[part], time=part / 2
        )
    assert singly.alarm == in_parts.alarm == whole
    assert rang == whole.row


@pytest.mark.parametrize("names", [(63, 0, 7), ("c", "a", "b"), ("ab", "a"), (1.5, -1), range(7)])
@pytest.mark.parametrize("late_group", [False, True])
def test_arrays_give_the_alarm_of_lists(random, names, late_group):
    columns = changing(random, 1_500, 6_000, names=names)
    if late_group:
        columns[2][:1_200] = names[1]
    alarm = watched(*columns, metric="equal_fpr").alarm
    assert alarm.lower == str(names[0])
    assert alarm == watched(*(column.tolist() for column in columns), metric="equal_fpr").alarm


def at_the_limit(random, kind, rows=4_000):
    gap, share, rate, person = 0.1, 0.5, 0.5, np.arange(rows)
    if kind == "flipping":
        gap = np.where(person // 500 % 2, 0.1, -0.1)
    if kind == "cycles":
        share, rate = np.where(person % 200 < 100, [[0.75], [0.6]], [[0.25], [0.3]])
    if kind == "repeats":
        person = np.repeat(person, random.geometric(0.2, rows))[:rows]
    groups = (random.random(rows) < share) * 1
    return None, (random.random(rows) < rate + gap * (groups - 0.5))[person], groups[person]


@pytest.mark.parametrize("kind", ["steady", "flipping", "cycles", "repeats"])
def test_false_alarms_keep_their_rate(random, kind):
    alarms = [watched(*at_the_limit(random, kind), alpha=0.2).alarm for _ in range(150)]
    assert 0 < np.mean([alarm is not None for alarm in alarms]) <= 0.2


@pytest.mark.parametrize("gap", [0.1, -0.1])
def test_runs_that_meet_at_a_jump_raise_no_false_alarm(random, gap):
    day = np.arange(30_000) % 50 < 25

    def alarm():
        groups = (random.random(30_000) < np.where(day, 0.8, 0.2)) * 1
        accepted = random.random(30_000) < np.where(day, 0.7, 0.3) + gap * (groups - 0.5)
        return watched(None, accepted, groups).alarm

    assert sum(alarm() is not None for _ in range(40)) <= 2


def test_a_gap_just_beyond_the_limit_is_found(random):
    assert watched(*changing(random, 0, 200_000, gap=0.125, names=(0, 1))).alarm.lower == "0"


def test_a_cycle_hides_no_gap(random):
    day = np.arange(20_000) % 100 < 50
    groups = (random.random(20_000) < np.where(day, 0.75, 0.25)) * 1
    predictions = random.random(20_000) < np.where(day, 0.6, 0.3) - 0.2 * (groups - 0.5)
    assert abs(predictions[groups == 1].mean() - predictions[groups == 0].mean()) < 0.1
    assert watched(None, predictions, groups).alarm.groups == ("0", "1")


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
        ({"metric": "disparate_impact"}, "is a ratio"),
        ({"limit": 10}, "limit must be"),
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


def test_days_of_twenty_rows_make_no_gap(random):
    day = np.arange(30_000) % 20 < 10
    groups = random.random(30_000) < np.where(day, 0.9, 0.1)
    assert not watched(None, random.random(30_000) < np.where(day, 0.65, 0.25), groups).alarm


def test_the_same_few_people_do_not_add_up_to_many_comparisons(random):
    ids = random.integers(100, size=30_000)
    monitor = watched(None, random.random(30_000) < 0.5, ids % 2, ids=ids)
    assert 10 < monitor.comparisons["0"] <= 50


@pytest.mark.parametrize("n_groups", [3, 8])
def test_a_daily_cycle_makes_no_gap_among_several_groups(random, n_groups):
    day, others = np.arange(100_000) % 100 < 50, random.integers(1, n_groups, size=100_000)
    groups = np.where(random.random(100_000) < np.where(day, 0.85, 0.15), 0, others)
    predictions = random.random(100_000) < 0.2 + 0.5 * day + 0.09 * (groups == 0)
    assert watched(None, predictions, groups).alarm is None


@pytest.mark.parametrize(("accepted", "alarms"), [(35, False), (0, True)])
def test_blocks_that_are_sorted_by_group_and_decision_need_no_times(accepted, alarms):
    block = np.r_[np.arange(50) < 35, np.arange(50) < accepted]
    monitor = watched(None, np.tile(block, 60), np.arange(6_000) // 50 % 2)
    assert bool(monitor.alarm) == alarms
