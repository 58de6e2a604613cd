import math
from dataclasses import replace

import numpy as np
import pytest

from fairstream_eval.errors import InputError
from fairstream_eval.sweeps import sweep_changepoints, sweep_windows
from tests.report.outcomes import crashed, make_trace, switch


def mirrored():
    """A perfect model on labels that go to one group, and from row 600 to the other."""
    groups = (np.arange(1_200) % 2).astype(np.uint8)
    labels = groups == (np.arange(1_200) >= 600)
    trace = make_trace([0], rows=1_200, groups=groups, labels=labels, changepoints=(600,))
    return replace(trace, predictions=labels.astype(np.int8))


def test_windows_that_span_the_change_lose_it():
    sweep = sweep_windows(mirrored(), windows=[600, 1_200], overlaps=[0, 0.5])
    assert sweep["value"].tolist() == pytest.approx([1, 2 / 3, 0, 0])
    assert sweep["window"].tolist() == [600, 600, 1_200, 1_200]


def test_a_result_is_swept_seed_by_seed():
    sweep = sweep_windows([switch(), crashed()], metrics=["equal_fpr", "equal_opportunity"])
    assert list(sweep.columns[:3]) == ["learner", "scenario", "seed"]
    assert len(sweep) == 3 * 6 * 4 * 2
    assert sweep["window"].agg(["min", "max"]).tolist() == [40, 2_000]


def test_the_distance_is_that_of_the_worst_missed_change():
    sweep = sweep_changepoints(replace(mirrored(), changepoints=(590, 1_000)), counts=[0, 1])
    assert sweep["value"].tolist() == [0, 1]
    assert math.isnan(sweep["distance"][0])
    assert sweep["distance"][1] == 400


def test_unknown_change_points_give_no_distance():
    assert sweep_changepoints(replace(mirrored(), changepoints=None), 1)["distance"].isna().all()


@pytest.mark.parametrize(
    ("source", "options", "cause"),
    [
        ("run.trace", {}, "not a str"),
        (crashed(), {}, "no run finished"),
        (mirrored(), {"windows": []}, "at least one"),
        (mirrored(), {"windows": [0]}, "window must be"),
        (mirrored(), {"metrics": ["accuracy"]}, "unknown metric"),
    ],
)
def test_bad_input_is_named(source, options, cause):
    with pytest.raises(InputError, match=cause):
        sweep_windows(source, **options)
