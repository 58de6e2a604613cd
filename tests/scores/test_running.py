import math
import pickle

import numpy as np
import pandas as pd
import pytest

import fairstream_eval as fs
from fairstream_eval.scores import running as running_module
from tests.simulated import cell, simulate


def rows(log):
    return list(zip(*(column.tolist() for column in log.values()), strict=True))


def fed(some_rows, **options):
    running = fs.RunningScore(**options)
    for row in some_rows:
        running.update(*row)
    return running


def flip(n_rows):
    return simulate(np.repeat([0.3, -0.2], n_rows // 2))


@pytest.fixture
def small_sample(monkeypatch):
    monkeypatch.setattr(running_module, "SAMPLE_ROWS", 10_000)


@pytest.mark.parametrize("segmentation", ["full", "adaptive"])
def test_a_row_without_a_label_enters_no_error_rate(segmentation):
    stream = [(0, 0, "a"), (0, 0, "b"), (None, 1, "a")] * 50
    assert fed(stream, metric="equal_fpr", segmentation=segmentation).get() == 0


def test_it_gives_the_adaptive_score():
    log = flip(60_000)
    assert fed(rows(log)).get() == cell(log).value


@pytest.mark.usefixtures("small_sample")
def test_a_long_stream_is_sampled_all_along_also_after_a_merge():
    stream = rows(simulate(np.repeat([0.4, 0], 30_000)))
    assert fed(stream).get() == pytest.approx(0.2, abs=0.025)
    assert fed(stream[:5_001]).merge(fed(stream[5_001:])).get() == pytest.approx(0.2, abs=0.025)


@pytest.mark.usefixtures("small_sample")
def test_repeats_make_no_gap_in_a_sample():
    stream = [row for row in rows(simulate(np.zeros(1_200))) for _ in range(25)]
    assert fed(stream).get() < 0.06


@pytest.mark.parametrize("n_rows", [100, 9_001])
def test_only_the_newest_row_can_be_reverted(n_rows):
    running = fed([*rows(flip(10_000))[:n_rows], (1, 1, "x"), (0, 0, "y")])
    before = running.get()
    with pytest.raises(fs.InputError, match="not the newest row"):
        running.revert(1, 1, "x")
    assert running.get() == before


@pytest.mark.usefixtures("small_sample")
def test_memory_is_bounded():
    stream = rows(flip(20_000))
    assert len(pickle.dumps(fed(stream * 4))) < 1.5 * len(pickle.dumps(fed(stream)))


@pytest.mark.usefixtures("small_sample")
def test_revert_is_exact_for_the_newest_half_of_a_sampled_stream():
    stream = rows(flip(26_000))
    running = pickle.loads(pickle.dumps(fed(stream)))
    for row in reversed(stream[13_001:]):
        running.revert(*row)
    assert running.get() == fed(stream[:13_001]).get()


def test_merge_appends_the_later_rows():
    stream = rows(flip(30_000))
    merged = fed(stream[:21_111]).merge(fed(stream[21_111:]))
    assert merged.get() == fed(stream).get()
    with pytest.raises(fs.InputError, match="settings differ"):
        merged.merge(fs.RunningScore("equal_fpr"))


def test_a_bad_row_is_refused_and_changes_nothing():
    running = fed([(1, 1, "a"), (1, 0, "b")], segmentation="full")
    with pytest.raises(fs.InputError, match="probabilities"):
        running.update(1, 0.7, "a")
    with pytest.raises(fs.InputError, match="cannot revert"):
        running.revert(0, 0, "a")
    assert running.get() == 1


def test_a_protected_group_may_arrive_late_but_must_arrive():
    others = [(1, 1, "b"), (1, 0, "c")]
    assert math.isnan(fed(others, protected="a").get())
    assert fed([*others, (1, 1, "a")], protected="a", segmentation="full").get() == 0.5
    with pytest.raises(fs.InputError, match="never occurs"):
        fed(others * 3000, protected="a").get()


@pytest.mark.parametrize("segmentation", ["full", "adaptive"])
def test_values_may_be_arrays_of_one_or_any_kind_of_missing(segmentation):
    stream = rows(flip(200))
    odd = [(np.int8(y), np.array([p]), [group]) for y, p, group in stream]
    odd += [(1, missing, stream[0][2]) for missing in (pd.NA, np.float32("nan"), float("nan"))]
    running = fed(odd, segmentation=segmentation)
    for row in reversed(odd[150:]):
        running.revert(*row)
    assert running.get() == fed(stream[:150], segmentation=segmentation).get()
    with pytest.raises(fs.InputError, match="a predicted label"):
        running.update(1, {0: 0.2, 1: 0.8}, "a")


def test_the_full_score_can_roll_and_keeps_only_its_totals():
    stream = rows(flip(4000))
    running = fed(stream, segmentation="full")
    for row in stream[:3000]:
        running.revert(*row)
    assert running.get() == fed(stream[3000:], segmentation="full").get()
    assert len(pickle.dumps(running)) < 1000
