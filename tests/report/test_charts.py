import io
import sys
from xml.etree import ElementTree

import numpy as np
import pytest

from fairstream_eval.errors import InputError
from fairstream_eval.report.charts import draw, run_charts
from fairstream_eval.report.figures import plot_runs
from fairstream_eval.scores.limits import Limits
from tests.report.outcomes import AWKWARD, awkward, crashed, log_of, make_trace, switch

PARITY = "demographic_parity"


def charts_of(item, metric=PARITY, run=0):
    return run_charts(item, run, item.cards[run][metric, "full"].definition)


def series_of(chart):
    return {series.label.partition(" (")[0]: series for series in chart.series}


def test_the_curves_show_the_gap_and_the_score_that_hides_it():
    run = switch().runs[0]
    rates, gaps = map(series_of, charts_of(switch()))
    trace, middle = run.trace, slice(900, 1_100)
    expected = trace.predictions[middle][trace.groups[middle] == 0].mean()
    assert rates["A"].y[rates["A"].x == 1_000] == pytest.approx(expected)
    assert gaps["adaptive segments"].y[[0, -1]] == pytest.approx([0.3, -0.3], abs=0.05)
    assert abs(gaps["cumulative"].y[-1]) == pytest.approx(run.card[PARITY, "full"].value)
    assert gaps["limit 0.10"].y.tolist() == [-0.1, 0.1]
    assert gaps["true change"].x.tolist() == [2_000]


def test_detected_change_points_are_marked():
    log = log_of(make_trace([0.3, -0.3]), watch=["group", "prediction"])
    marks = series_of(charts_of(log)[-1])["detected"]
    assert marks.x.tolist() == log[PARITY, "detected"].changepoints != []


def test_of_many_groups_the_extreme_ones_are_drawn_with_their_counts():
    trace = make_trace([0.4], names=tuple(f"group {k}" for k in range(20)), protected=None)
    rates = charts_of(log_of(trace, metrics=[PARITY]))[0]
    assert "8 most extreme of 20 groups" in rates.title
    assert rates.series[0].label == f"group 0 ({(trace.groups == 0).sum()} rows)"


def test_a_tiny_group_swamps_neither_chart():
    trace = make_trace([0.1], protected=None, group_names=("A", "B", "tiny"))
    trace.groups[::200] = 2
    rates, gaps = charts_of(log_of(trace, metrics=[PARITY]))
    assert "tiny" not in series_of(rates)
    assert "1 group too small to draw" in rates.title
    assert gaps.y.high <= 0.4


def test_the_stretch_that_convicts_is_shaded():
    log = log_of(make_trace([0, 0, 0, 0.5]), Limits(), metrics=[PARITY])
    assert series_of(charts_of(log)[-1])["worst stretch"].x == pytest.approx(
        [3_000, 4_000], abs=300
    )


def test_a_ratio_is_drawn_as_the_user_reads_it():
    log = log_of(make_trace([0.2]), Limits({"impact_ratio": 0.8}), metrics=["impact_ratio"])
    gaps = series_of(charts_of(log, "impact_ratio")[-1])
    assert sorted(gaps["floor 0.80"].y) == [0.8, 1]
    assert gaps["cumulative"].y[-1] == pytest.approx(log["impact_ratio", "full"].value)


def test_infinity_is_drawn_clear_of_the_limit():
    infinite = next(outcome for outcome in awkward() if outcome.scenario == "infinite")
    axis = charts_of(infinite, "disparate_impact")[-1].y
    assert axis.ticks[axis.high] == "inf"
    assert axis.high > 0.2


def test_a_stretch_without_a_group_breaks_its_line():
    trace = make_trace([0])
    trace.groups[1_500:2_500] = 1
    picture = ElementTree.fromstring(draw(charts_of(log_of(trace))[:1]))
    first, second = [path.get("d") for path in picture.iter() if path.get("fill") == "none"][-2:]
    assert (first.count("M"), second.count("M")) == (2, 1)


def test_matplotlib_draws_the_same_curves(pyplot):
    lines = plot_runs([switch()], seed=1).axes[0].lines
    expected = charts_of(switch(), run=1)[0].series[0]
    np.testing.assert_array_equal(lines[0].get_ydata(), expected.y)


def test_names_stay_text_in_matplotlib(pyplot):
    figure = plot_runs([awkward()[3], *awkward()[4:7], crashed()], metric="disparate_impact")
    figure.savefig(io.BytesIO(), format="png", dpi=20)  # as mathematics, $\frac$ would raise
    labels = [text.get_text() for axes in figure.axes for text in axes.get_legend().get_texts()]
    assert {*AWKWARD[:4], "_<b> 0"} <= {label.rpartition(" (")[0] for label in labels}


def test_plot_names_what_is_missing(monkeypatch):
    with pytest.raises(InputError, match="nothing to plot"):
        plot_runs([crashed()])
    with pytest.raises(InputError, match="no run has the seed 9"):
        plot_runs([switch()], seed=9)
    with pytest.raises(InputError, match="Did you mean 'equal_fpr'"):
        plot_runs([switch()], metric="equal_fp")
    monkeypatch.setitem(sys.modules, "matplotlib", None)
    with pytest.raises(InputError, match="needs matplotlib"):
        plot_runs([switch()])
