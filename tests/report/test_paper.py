import io
from dataclasses import replace

import numpy as np
import pytest

from fairstream_eval.comparison.frames import over_time, tradeoff
from fairstream_eval.report.figures import plot_over_time, plot_tradeoff
from fairstream_eval.report.paper import score_table
from fairstream_eval.scores.metrics import Metric
from fairstream_eval.scores.verdict import Limits
from tests.report.outcomes import AWKWARD, crashed, make_trace, outcome_of, quick


@pytest.fixture(scope="module")
def outcomes():
    metrics = ["demographic_parity", "impact_ratio"]
    learners = {AWKWARD[3]: 0.3, "_fair": 0.1}
    return [quick(gap, name, limits=Limits(), metrics=metrics) for name, gap in learners.items()]


@pytest.mark.parametrize("metric", ["demographic_parity", "impact_ratio"])
def test_the_best_is_bold(outcomes, metric):
    table = score_table([*outcomes, replace(crashed(), scenario="switch")], metric)
    best = f"{outcomes[1].summary(metric).value:.3f}"
    assert table.markdown().count("**") == 2
    assert f"| **{best}** ± " in table.markdown()
    assert rf"& \textbf{{{best}}} & crashed \\" in table.latex()
    assert r"\$\textbackslash{}frac\$" in table.latex()


def test_a_learner_that_is_fair_by_refusing_everyone_is_marked(outcomes):
    trace = make_trace([0], rows=1_000, predictions=np.zeros(1_000, np.int8))
    table = score_table([*outcomes, outcome_of([trace], metrics=["demographic_parity"])])
    assert "0.000†" in repr(table)
    assert "†" not in table.latex()
    assert "below its floor" in table.caption


def test_the_figures_fit_a_column_and_show_their_frames(outcomes, pyplot):
    front, curves = plot_tradeoff(outcomes), plot_over_time(outcomes)
    expected = tradeoff(outcomes)[["balanced_accuracy", "demographic_parity"]]
    np.testing.assert_allclose([line.get_xydata()[0] for line in front.axes[0].lines[:2]], expected)
    drawn = np.concatenate([line.get_ydata() for line in curves.axes[0].lines])
    np.testing.assert_allclose(drawn, over_time(outcomes)["value"])
    for figure in (front, curves):
        figure.savefig(io.BytesIO(), format="png", dpi=20)  # as mathematics, $\frac$ would raise
        assert figure.get_figwidth() <= 3.5
        assert [text.get_text() for text in figure.legends[0].texts][:2] == [AWKWARD[3], "_fair"]


MISSED = Metric("missed", rate=lambda tp, fp, fn, tn: (fn, tn + fn))


def test_a_metric_is_found_as_it_was_named_and_accuracy_is_always_there():
    outcome = quick(0.2, "Tree", metrics=[MISSED])
    assert score_table([outcome], f"{__name__}:MISSED").caption.startswith("Missed")
    mean = sum(card.accuracy for card in outcome.cards) / 2
    assert score_table([outcome], "accuracy").rows[0][1][0] == f"{mean:.3f}"


def test_it_is_marked_without_a_verdict_too():
    trace = make_trace([0], rows=1_000, predictions=np.zeros(1_000, np.int8))
    unjudged = replace(outcome_of([trace], metrics=["demographic_parity"]), verdict=None)
    assert "0.000†" in repr(score_table([unjudged]))


def test_a_long_name_keeps_the_legend_within_the_figure(outcomes, pyplot):
    figure = plot_tradeoff([replace(outcomes[0], learner="Mitigator" * 9 + "(eps=0.01)")])
    figure.draw_without_rendering()
    assert figure.legends[0].get_window_extent().width <= figure.bbox.width
    assert figure.legends[0].get_texts()[0].get_text().endswith("(eps=0.01)")
