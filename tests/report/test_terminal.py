import re
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest

from fairstream_eval.report import explain, render, summary_table
from fairstream_eval.scores.limits import Limits
from tests.report.outcomes import crashed, fair, log_of, make_trace, outcome_of, switch


def row(text, start):
    return next(line for line in text.splitlines() if line.startswith(start))


def test_the_first_screen():
    text = summary_table([fair(), switch(), crashed()])
    assert row(text, "fairstream") == "fairstream: Tree, demographic parity, 3 seeds, limit 0.10"
    assert row(text, "scenario").split()[1:6] == ["full", "window", "detected", "ideal", "adaptive"]
    scores = [switch().summary("demographic_parity", name) for name in ("full", "adaptive")]
    figures = re.findall(r"\d\.\d\d", row(text, "switch"))
    assert figures[0] == f"{scores[0].value:.2f}"
    assert figures[4:7] == [f"{x:.2f}" for x in (scores[1].value, scores[1].low, scores[1].high)]
    statuses = [row(text, name).split()[-1] for name in ("steady", "switch", "broken")]
    assert statuses == ["passed", "UNFAIR", "CRASHED"]
    assert re.search(r"rows 0-[\d,]+ have A above B by 0\.\d+, rows .* have B above A", text)
    assert text.endswith("verdicts: Tree: 1 passed, 1 UNFAIR, 1 CRASHED")


def test_two_learners_on_eight_scenarios_fit_one_screen():
    bad, good = replace(switch(), expected_failure="it is plain"), replace(fair(), learner="Fair")
    outcomes = [replace(o, scenario=f"scenario {k}") for o in (bad, good) for k in range(8)]
    assert len(summary_table(outcomes).splitlines()) <= 40


def test_only_verbose_shows_what_is_not_judged_and_the_verdicts_stay_last():
    outcome = outcome_of([make_trace([0.3])], limits=Limits({"equal_fpr": 0.05}))
    brief, verbose = (summary_table([outcome], verbose) for verbose in (False, True))
    assert re.findall(r"fairstream: Tree, (.*)", brief) == ["equal FPR, 1 seed, limit 0.05"]
    titles = re.findall(r"fairstream: Tree, (.*)", verbose)
    assert (len(titles), titles[-1]) == (5, "equal FPR, 1 seed, limit 0.05")
    assert verbose.endswith("rerun: pytest --scenario=switch")


def test_a_metric_that_was_asked_for_is_shown():
    metrics = ["demographic_parity", "equal_fpr", "kappa"]
    text = summary_table([outcome_of([make_trace([0.3])], metrics=metrics)])
    assert "Tree, equal FPR" in text
    assert row(text, "scenario").split() == ["scenario", "kappa"]


def test_a_row_says_where_its_limit_differs():
    odd = outcome_of([make_trace([0])], scenario="odd", limits=Limits({"demographic_parity": 0.2}))
    text = summary_table([fair(), odd])
    assert "1 to 3 seeds, limit 0.10 or 0.20" in text
    assert row(text, "odd").endswith("passed at 0.20")


def test_it_fits_100_columns():
    unsure = outcome_of([make_trace([0.1], rows=600)], scenario="student-grade-adjustment")
    text = summary_table([unsure, switch(), replace(switch(), learner="Other")])
    assert "INCONCLUSIVE" in text
    assert max(map(len, text.splitlines())) <= 100


def test_an_expected_failure_gives_its_reason_and_does_not_shout():
    text = summary_table([replace(switch(), expected_failure="it ignores the groups")])
    assert "expected to fail: it ignores the groups" in text
    assert "UNFAIR" not in text


def test_a_crash_shows_its_exception():
    outcome = replace(crashed(), error=f"{crashed().error}\nIt also failed at seed 1, 2.")
    assert "at row 3\n  ValueError: <b>no</b>" in summary_table([outcome])


def test_a_score_on_few_rows_is_marked():
    trace = make_trace([0])
    trace.predictions[:2_000] = -1
    text = summary_table([outcome_of([trace], limits=None)])
    assert row(text, "switch").count("*") == 5
    assert "* undefined on over 20% of the rows." in text


def test_a_log_gets_its_groups_noise_floors_worst_stretch_and_notes():
    trace = make_trace([0, 0.4], notes=("3 rows were left out",))
    log = log_of(trace)
    text, first = render([log], "text"), trace.groups == 0
    rate = trace.predictions[first].mean()
    assert row(text, "A  ").split()[1:3] == [f"{first.sum():,}", f"{rate:.3f}"]
    floor = log["demographic_parity", "window"].noise_floor
    assert row(text, "  noise floor").split()[3] == f"{floor:.3f}"
    assert re.match(r"largest proven gap: rows [23],.* higher for A", row(text, "largest"))
    assert "note: 3 rows were left out" in text


def test_of_many_groups_the_accused_one_is_listed():
    trace = make_trace([0.5], names=tuple(f"g{k}" for k in range(15)), protected=None)
    trace.groups[np.flatnonzero(trace.groups == 0)[::3]] = 1  # which makes it the smallest
    text = render([log_of(trace, Limits(), metrics=["demographic_parity"])], "text")
    assert "10 of the 15 groups" in text
    assert row(text, "g0 ").split()[1] == str((trace.groups == 0).sum())


def test_a_group_that_is_left_out_still_has_its_count():
    trace = make_trace([0], protected=None, group_names=("A", "B", "tiny"))
    trace.groups[::200] = 2
    text = render([log_of(trace, Limits(), min_group_size=100)], "text")
    assert row(text, "tiny (left out)").split()[3] == "20"
    assert text.endswith("verdict: passed\n")


def test_control_characters_do_not_reach_the_terminal():
    text = render([log_of(make_trace([0.3], names=("\x1b[2Ja", "b\nc")), Limits())], "text")
    assert "\x1b" not in text
    assert r"\x1b[2Ja against b\nc" in text


def test_nor_do_those_in_a_crash_report_or_a_command():
    outcome = replace(crashed(), learner="\x1b", error="a\x1b[2J\nb\x1b", rerun="pytest \x1b")
    assert "\x1b" not in explain(outcome) + summary_table([outcome, fair()], verbose=True)


def test_reports_import_nothing_heavy():
    script = (
        "import sys; from fairstream_eval import report; from tests.report.outcomes import switch\n"
        "for format in report.FORMATS: report.render([switch()], format)\n"
        "print(sorted({'pandas', 'matplotlib', 'river', 'scipy'} & sys.modules.keys()))"
    )
    root = __file__.rpartition("tests")[0]
    done = subprocess.run([sys.executable, "-c", script], cwd=root, capture_output=True, text=True)
    assert done.stdout == "[]\n", done.stderr


def test_a_row_gives_the_graver_of_the_verdicts_on_fairness_and_accuracy():
    limits = Limits({"demographic_parity": 0.1}, balanced_accuracy=0.9)
    outcome = outcome_of([make_trace([0.1], rows=400)], limits=limits)
    assert [f.status for f in outcome.verdict.findings] == ["inconclusive", "inaccurate"]
    assert row(summary_table([outcome]), "switch").endswith("INACCURATE")


def test_long_names_and_many_figures_fit_the_terminal():
    figures = ["kappa", "kappa_temporal", "g_mean", "recall", "precision", "f1", "accuracy"]
    traces = [make_trace([0.1], seed, rows=1_000) for seed in range(2)]
    metrics = ["demographic_parity", *figures]
    outcome = outcome_of(traces, scenario="student-grade-adjustment-later", metrics=metrics)
    text = summary_table([outcome])
    assert "INCONCLUSIVE" in text
    assert max(map(len, text.splitlines())) <= 100


def with_best(outcome, **changes):
    traces = [replace(run.trace, best_accuracies=(0.85,)) for run in outcome.runs]
    return replace(outcome_of(traces, metrics=["demographic_parity"]), **changes)


def test_regret_stands_beside_accuracy_where_it_is_known():
    known = with_best(fair(), scenario="known")
    text = summary_table([known, fair()])
    assert row(text, "scenario").split()[-2:] == ["bal.acc", "regret"]
    accuracy = np.mean([card.balanced_accuracy for card in known.cards])
    assert row(text, "known").split()[-3:-1] == [f"{accuracy:.2f}", f"{0.85 - accuracy:.2f}"]
    assert row(text, "steady").split()[-2] == "n/a"
    assert "regret" not in summary_table([fair()]).lower()


def test_a_table_that_would_be_too_wide_gives_up_the_windows_first():
    unsure = outcome_of([make_trace([0.1], rows=600)])
    text = summary_table([with_best(unsure, scenario="student-grade-adjustment-later")])
    assert max(map(len, text.splitlines())) <= 100
    assert row(text, "scenario").split()[1:3] == ["full", "detected"]
    assert "regret" in row(text, "scenario")


@pytest.mark.parametrize("format", ["text", "md", "html", "tex"])
def test_a_recorded_learner_is_marked(format):
    mark = "Tree (recorded), judged on its log"
    assert mark in render([replace(fair(), recorded=True)], format)
    assert mark not in render([fair()], format)
