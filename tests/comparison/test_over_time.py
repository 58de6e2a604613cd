import pytest

from fairstream_eval.comparison.frames import over_time
from tests.report.outcomes import crashed, make_trace, outcome_of, switch


def test_the_curve_shows_when_the_gap_opens():
    late = outcome_of([make_trace([0, 0.4])], "Late", metrics=["demographic_parity"])
    frame = over_time([late, crashed()], points=4)
    assert frame["start"].tolist() == [0, 1_000, 2_000, 3_000]
    assert frame["value"].tolist() == pytest.approx([0, 0, 0.4, 0.4], abs=0.05)


def test_opposite_gaps_within_a_stretch_do_not_cancel():
    assert over_time([switch()], points=1)["value"].item() == pytest.approx(0.3, abs=0.03)


def test_accuracy_is_measured_in_each_stretch():
    traces = [run.trace for run in switch().runs]
    right = [(trace.predictions == trace.labels)[2_000:].mean() for trace in traces]
    assert over_time([switch()], "accuracy", points=2)["value"][1] == pytest.approx(sum(right) / 3)
