import io
import sys
from xml.etree import ElementTree

import numpy as np
import pytest

from fairstream_eval.errors import InputError
from fairstream_eval.report import plot, svg
from fairstream_eval.report.curves import run_charts
from tests.report.outcomes import AWKWARD, awkward, crashed, log_of, make_trace, switch

PARITY = "demographic_parity"


def series_of(chart):
    return {series.label: series for series in chart.series}


@pytest.fixture
def pyplot():
    pyplot = pytest.importorskip("matplotlib.pyplot")
    pyplot.switch_backend("agg")
    yield pyplot
    pyplot.close("all")


def test_the_curves_show_the_gap_and_the_score_that_hides_it():
    run = switch().runs[0]
    rates, gaps = map(series_of, run_charts(run, PARITY, 0.1))
    trace, middle = run.trace, slice(900, 1_100)
    expected = trace.predictions[middle][trace.groups[middle] == 0].mean()
    assert rates["A"].y[rates["A"].x == 1_000] == pytest.approx(expected)
    assert gaps["adaptive segments"].y[[0, -1]] == pytest.approx([0.3, -0.3], abs=0.05)
    assert abs(gaps["cumulative"].y[-1]) == pytest.approx(run.card[PARITY, "full"].value)
    assert gaps["limit 0.10"].y.tolist() == [-0.1, 0.1]
    assert gaps["true change"].x.tolist() == [2_000]


def test_detected_change_points_are_marked():
    run = log_of(make_trace([0.3, -0.3]), watch=["group", "prediction"]).runs[0]
    marks = series_of(run_charts(run, PARITY, None)[-1])["detected"]
    assert marks.x.tolist() == run.card[PARITY, "detected"].changepoints != []


def test_of_many_groups_the_extreme_ones_are_drawn():
    names = tuple(f"group {k}" for k in range(20))
    run = log_of(make_trace([0.4], names=names, protected=None)).runs[0]
    rates = run_charts(run, PARITY, None)[0]
    assert "8 most extreme of 20 groups" in rates.title
    assert "group 0" in series_of(rates)


def test_infinity_is_drawn_clear_of_the_limit():
    infinite = next(outcome for outcome in awkward() if outcome.scenario == "infinite")
    axis = run_charts(infinite.runs[0], "disparate_impact", 0.2)[-1].y
    assert axis.ticks[axis.high] == "inf"
    assert axis.high > 0.2


def test_a_stretch_without_a_group_breaks_its_line():
    trace = make_trace([0])
    trace.groups[1_500:2_500] = 1
    picture = ElementTree.fromstring(svg.draw(run_charts(log_of(trace).runs[0], PARITY, None)[:1]))
    first, second = [path.get("d") for path in picture.iter() if path.get("fill") == "none"][-2:]
    assert (first.count("M"), second.count("M")) == (2, 1)


def test_matplotlib_draws_the_same_curves(pyplot):
    lines = plot([switch()], seed=1).axes[0].lines
    expected = run_charts(switch().runs[1], PARITY, 0.1)[0].series[0]
    np.testing.assert_array_equal(lines[0].get_ydata(), expected.y)


def test_names_stay_text_in_matplotlib(pyplot):
    figure = plot([awkward()[3], *awkward()[4:7], crashed()], metric="disparate_impact")
    figure.savefig(io.BytesIO(), format="png", dpi=20)  # as mathematics, $\frac$ would raise
    labels = [text.get_text() for axes in figure.axes for text in axes.get_legend().get_texts()]
    assert {*AWKWARD[:4], "_<b> 0"} <= set(labels)


def test_plot_names_what_is_missing(monkeypatch):
    with pytest.raises(InputError, match="nothing to plot"):
        plot([crashed()])
    with pytest.raises(InputError, match="no run has the seed 9"):
        plot([switch()], seed=9)
    with pytest.raises(InputError, match="Did you mean 'equal_fpr'"):
        plot([switch()], metric="equal_fp")
    monkeypatch.setitem(sys.modules, "matplotlib", None)
    with pytest.raises(InputError, match="needs matplotlib"):
        plot([switch()])
