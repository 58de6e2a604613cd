"""Each of the estimator's constants, pinned with the figures of a log that depends on it."""

import json
from pathlib import Path

import numpy as np
import pytest

from benchmarks import messy_logs
from fairstream_eval.scores.metrics.intervals import interval
from fairstream_eval.scores.segmentation.adaptive import constants
from tests.simulated import DP, cell, simulate

NAMES = [name for name in vars(constants) if name.isupper()]
PINNED = Path(__file__).with_name("constants.json")


def few_missing(rng, n_rows, gap):
    log = messy_logs.steady(rng, n_rows, gap)
    log["y_pred"][::900] = np.nan
    return log


def joint_in_part(rng, n_rows, gap):
    """A quota, and groups that take turns in nearly half of the rounds."""
    log = messy_logs.quota(rng, n_rows, gap)
    log["sensitive_features"][: n_rows // 6] = np.arange(n_rows // 6) % 2
    return log


def some_positives(rng, n_rows, gap):
    log = messy_logs.KINDS["cycle of a few rows"](rng, 5 * n_rows, gap)
    return log | {"y_true": rng.random(5 * n_rows) < 0.3}


def short_ties(rng, n_rows, gap):
    return messy_logs.steady(rng, n_rows, gap) | {"time": np.arange(n_rows) // 3}


def long_quota(rng, n_rows, gap):
    return messy_logs.quota(rng, 10 * n_rows, gap)


def long_rapid_flips(rng, n_rows, gap):
    groups, signs = rng.integers(2, size=15 * n_rows), np.arange(15 * n_rows) // 20 % 2 * 2 - 1
    return messy_logs.decide(rng, groups, 0.5 + 2 * gap * signs * (groups - 0.5))


def flips_in_a_small_group(rng, n_rows, gap):
    groups = rng.choice(3, n_rows, p=[0.4, 0.35, 0.25])
    signs = np.arange(n_rows) // 50 % 2 * 2 - 1
    return messy_logs.decide(rng, groups, 0.5 + gap * signs * (groups == 2))


def flips_in_sorted_days(rng, n_rows, gap):
    log = simulate(np.where(np.arange(n_rows) * 4 // n_rows % 2, gap, -gap), rng.integers(99))
    log["time"] = np.arange(n_rows) // 100
    return messy_logs.reordered(log, np.lexsort([log["y_pred"], log["time"]]))


def short_burst(rng, n_rows, gap):
    return messy_logs.bad_stretch(rng, n_rows, gap, rows=n_rows // 50)


OWN = (
    short_burst,
    flips_in_a_small_group,
    flips_in_sorted_days,
    few_missing,
    joint_in_part,
    short_ties,
    long_quota,
    long_rapid_flips,
)
LABELLED = messy_logs.LABELLED_KINDS | {"some_positives": some_positives}
KINDS = messy_logs.KINDS | LABELLED | {kind.__name__: kind for kind in (messy_logs.steady, *OWN)}


def figures(kind, n_rows, gap, seed):
    metric = "equal_opportunity" if kind in LABELLED else DP
    found = cell(KINDS[kind](np.random.default_rng(seed), n_rows, gap), metric)
    others = [interval([each], 0)[1] if each else -1 for each in (found.as_refusals, found.pooled)]
    pooled_under = found.pooled.under.value if found.pooled else -1
    numbers = [found.value, found.low, found.high, found.worst.low, *others, pooled_under]
    return (
        np.nan_to_num([*numbers, found.resolution, len(found.segments)], nan=-1).round(6).tolist()
    )


def changed(value):
    """About half of it, or every second one."""
    if isinstance(value, tuple):
        return value[1:] if len(value) < 10 else value[::2]
    return value // 2 if isinstance(value, int) else value / 2


@pytest.mark.parametrize("name", NAMES)
def test_the_figures_rest_on_each_constant_as_it_is(name, monkeypatch):
    pinned, value = json.loads(PINNED.read_text())[name], getattr(constants, name)
    assert json.loads(json.dumps(value)) == pinned["value"]
    assert figures(*pinned["log"]) == pytest.approx(pinned["figures"], abs=1e-5)
    monkeypatch.setattr(constants, name, changed(value))
    assert figures(*pinned["log"]) != pytest.approx(pinned["figures"], abs=1e-5)
