import math
import pickle

import numpy as np
import pandas as pd
import pytest

import fairstream_eval as fs
from fairstream_eval.scores import row_sample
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
    monkeypatch.setattr(row_sample, "SAMPLE_ROWS", 5_000)


def misleading(kind, gap, n_rows=104_000):
    """Rows whose counts in blocks do not show their true gap."""
    random, person = np.random.default_rng(0), np.arange(n_rows)
    share, rate = 0.5, 0.45
    if kind == "cycle":
        share, rate = np.where(person % 256 < 128, [[0.75], [0.6]], [[0.25], [0.3]])
    else:
        person //= 50
    groups = (random.random(n_rows) < share) * 1
    accepted = random.random(n_rows) < rate - gap * (groups - 0.5)
    return list(zip(*(c[person].tolist() for c in (accepted, accepted, groups)), strict=True))


@pytest.mark.parametrize(("kind", "gap"), [("cycle", 0), ("cycle", 0.15), ("repeats", 0)])
def test_cycles_and_repeats_mislead_it_neither_after_a_revert_nor_a_merge(kind, gap):
    stream = misleading(kind, gap)
    earlier = fed(stream[:53_001])
    running = pickle.loads(pickle.dumps(earlier))
    for row in stream[53_001:]:
        running.update(*row)
    assert running.get() == pytest.approx(gap, abs=0.04)
    for row in reversed(stream[53_001:]):
        running.revert(*row)
    assert running.get() == earlier.get()
    assert earlier.merge(fed(stream[53_001:])).get() == pytest.approx(gap, abs=0.04)


@pytest.mark.parametrize("segmentation", ["full", "adaptive"])
def test_a_row_without_a_label_enters_no_error_rate(segmentation):
    stream = [(0, 0, "a"), (0, 0, "b"), (None, 1, "a")] * 50
    assert fed(stream, metric="equal_fpr", segmentation=segmentation).get() == 0


@pytest.mark.usefixtures("small_sample")
@pytest.mark.parametrize(("n_rows", "tolerance"), [(4000, 1e-12), (40_000, 1e-3)])
def test_it_gives_the_adaptive_score(n_rows, tolerance):
    log = flip(n_rows)
    assert fed(rows(log)).get() == pytest.approx(cell(log).value, abs=tolerance)


def test_memory_is_bounded():
    stream = rows(flip(65_000))
    assert len(pickle.dumps(fed(stream * 4))) < 1.5 * len(pickle.dumps(fed(stream)))


@pytest.mark.usefixtures("small_sample")
def test_revert_is_exact_past_a_doubling_of_the_blocks():
    stream = rows(flip(9000))
    running = fed(stream)
    for row in reversed(stream[6001:]):
        running.revert(*row)
    assert running.get() == fed(stream[:6001]).get()


@pytest.mark.usefixtures("small_sample")
def test_merge_appends_the_later_rows():
    stream = rows(flip(30_000))
    merged = fed(stream[:21_111]).merge(fed(stream[21_111:]))
    assert merged.get() == pytest.approx(fed(stream).get(), abs=1e-3)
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
