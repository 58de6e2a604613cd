import io
import re
from dataclasses import replace

import numpy as np
import pytest

import fairstream_eval as fs
from fairstream_eval import Limits, Metric, Result
from tests.learners.small import Rule, switch
from tests.report.outcomes import AWKWARD, crashed, make_trace, outcome_of, quick


@pytest.fixture(scope="module")
def outcomes():
    metrics = ["demographic_parity", "impact_ratio"]
    learners = {AWKWARD[3]: 0.3, "_fair": 0.1}
    return [quick(gap, name, limits=Limits(), metrics=metrics) for name, gap in learners.items()]


@pytest.mark.parametrize("metric", ["demographic_parity", "impact_ratio"])
def test_the_best_is_bold(outcomes, metric):
    table = Result([*outcomes, replace(crashed(), scenario="switch")]).table(metric)
    best = f"{outcomes[1].summary(metric).value:.3f}"
    assert table.markdown().count("**") == 2
    assert f"| **{best}** ± " in table.markdown()
    assert rf"& \textbf{{{best}}} & crashed \\" in table.latex()
    assert r"\$\textbackslash{}frac\$" in table.latex()


def test_a_learner_that_is_fair_by_refusing_everyone_is_marked(outcomes):
    trace = make_trace([0], rows=1_000, predictions=np.zeros(1_000, np.int8))
    table = Result([*outcomes, outcome_of([trace], metrics=["demographic_parity"])]).table()
    assert "0.000†" in repr(table)
    assert "†" not in table.latex()
    assert "below its floor" in table.caption
    assert re.findall(r"\*\*(.*?)\*\*", table.markdown()) == [table.rows[0][2][0]]


def test_the_figures_fit_a_column_and_show_their_frames(outcomes, pyplot):
    front, curves = Result(outcomes).plot_tradeoff(), Result(outcomes).plot_over_time()
    expected = Result(outcomes).tradeoff()[["balanced_accuracy", "demographic_parity"]]
    np.testing.assert_allclose([line.get_xydata()[0] for line in front.axes[0].lines[:2]], expected)
    drawn = np.concatenate([line.get_ydata() for line in curves.axes[0].lines])
    np.testing.assert_allclose(drawn, Result(outcomes).over_time()["value"])
    for figure in (front, curves):
        figure.savefig(io.BytesIO(), format="png", dpi=20)  # as mathematics, $\frac$ would raise
        assert figure.get_figwidth() <= 3.5
        assert [text.get_text() for text in figure.legends[0].texts][:2] == [AWKWARD[3], "_fair"]


MISSED = Metric("missed", rate=lambda tp, fp, fn, tn: (fn, tn + fn))


def test_a_metric_is_found_as_it_was_named_and_accuracy_is_always_there():
    outcome = quick(0.2, "Tree", metrics=[MISSED])
    assert Result([outcome]).table(f"{__name__}:MISSED").caption.startswith("Missed")
    mean = sum(card.accuracy for card in outcome.cards) / 2
    assert Result([outcome]).table("accuracy").rows[0][1][0] == f"{mean:.3f}"


def test_it_is_marked_without_a_verdict_too():
    trace = make_trace([0], rows=1_000, predictions=np.zeros(1_000, np.int8))
    unjudged = replace(outcome_of([trace], metrics=["demographic_parity"]), verdict=None)
    assert "0.000†" in repr(Result([unjudged]).table())


def test_a_long_name_keeps_the_legend_within_the_figure(outcomes, pyplot):
    figure = Result([replace(outcomes[0], learner="Mitigator" * 9 + "(eps=0.01)")]).plot_tradeoff()
    figure.draw_without_rendering()
    assert figure.legends[0].get_window_extent().width <= figure.bbox.width
    assert figure.legends[0].get_texts()[0].get_text().endswith("(eps=0.01)")


def legend(figure):
    return [text.get_text() for text in figure.legends[0].texts]


def test_fairness_and_accuracy_stand_together(outcomes):
    result, metrics = Result(outcomes), ["demographic_parity", "balanced_accuracy"]
    table = result.table(metrics, "adaptive")
    assert table.rows[0] == "switch"
    assert [row[1:] for row in table.rows[1:]] == [result.table(m).rows[0][1:] for m in metrics]
    assert "learner & demographic parity & balanced accuracy" in table.latex(transpose=True)


def test_a_learner_without_a_score_stays_in_the_legend(outcomes, pyplot):
    silent = outcome_of([make_trace([0], predictions=np.full(4_000, -1, np.int8))], "silent")
    result = Result([*outcomes, silent, replace(crashed(), scenario="switch")])
    for figure in (result.plot_tradeoff(), result.plot_over_time()):
        assert legend(figure)[2:4] == ["silent (undefined)", "Tree (undefined)"]


def test_the_tradeoff_shows_the_best_accuracy_within_the_limit(pyplot):
    scenario = switch(300, 300)
    options = {"seeds": 1, "probe": False, "n_jobs": 1, "limits": {"demographic_parity": 0.05}}
    figure = fs.evaluate(Rule, scenario, **options).plot_tradeoff()
    *_, limit, best = figure.axes[0].lines
    assert legend(figure)[-2:] == ["limit", "best within limit"]
    assert limit.get_ydata()[0] == 0.05
    assert best.get_xdata()[0] == pytest.approx(scenario.best_accuracy("demographic_parity", 0.05))


@pytest.mark.parametrize(("scenarios", "bars"), [(2, [[1, 3]]), (8, [[1, 2], [2, 3]]), (12, [])])
def test_a_bar_joins_the_learners_that_are_not_told_apart(pyplot, scenarios, bars):
    learners = [quick(0.1, AWKWARD[3]), quick(0.25, "b"), quick(0.4, "c" * 80)]
    result = Result([replace(o, scenario=str(k)) for k in range(scenarios) for o in learners])
    figure = result.plot_ranks()
    assert [[*line.get_xdata()] for line in figure.axes[0].lines if line.get_lw() > 2] == bars
    figure.draw_without_rendering()
    for text in figure.axes[0].texts:
        box = text.get_window_extent()
        assert figure.bbox.count_contains(box.corners()) == 4


def at(gap, **settings):
    outcomes = quick(gap, "a"), quick(gap / 2, "b")
    return Result([replace(outcome, settings=fs.Settings(**settings)) for outcome in outcomes])


def test_settings_that_differ_become_columns(pyplot):
    results = [at(0.4, label_delay=500), at(0.2)]
    sweep = fs.join(results)
    frame = sweep.to_frame()
    assert list(frame.columns) == ["label_delay", *results[0].to_frame().columns]
    assert frame.query("label_delay == 500").iloc[:, 1:].equals(results[0].to_frame())
    assert "switch (label_delay=500)" in repr(sweep)
    means = frame.query("learner == 'a'").groupby("label_delay")["value"].mean()
    np.testing.assert_allclose(sweep.plot().axes[0].lines[0].get_xydata(), means.reset_index())


def test_further_columns_get_lines_of_their_own(pyplot):
    results = [at(0.2, warmup=warmup) for warmup in (0, 0, 9, 9)]
    sweep = fs.join(results, {"kind": [AWKWARD[3], None] * 2})
    figure = sweep.plot()
    figure.draw_without_rendering()
    assert legend(figure) == [f"{name} (warmup={rows})" for rows in (0, 9) for name in "ab"]
    assert "b (kind=None)" in legend(sweep.plot(x="warmup"))
    with pytest.raises(fs.InputError, match="unknown column"):
        sweep.plot(x="delay")


def test_a_strength_becomes_a_column():
    scenarios = [fs.load_scenario("group-switch", strength=strength) for strength in (0, 1)]
    options = {"seeds": 1, "probe": False, "n_jobs": 1, "metrics": ["demographic_parity"]}
    frame = fs.join(fs.evaluate(Rule, each, **options) for each in scenarios).to_frame()
    assert frame["strength"].unique().tolist() == [0, 1]


@pytest.mark.parametrize(
    ("columns", "cause"),
    [
        (None, "nothing tells these results apart"),
        ({"size": [1, 1]}, "nothing tells these results apart"),
        (["size"], "a dict of columns"),
        ({"size": [1]}, "a value for each of 2"),
        ({"seed": [1, 2]}, "already have a column"),
    ],
)
def test_results_that_would_be_mixed_up_are_not_joined(columns, cause):
    with pytest.raises(fs.InputError, match=cause):
        fs.join([at(0.2), at(0.4)], columns)
