import re
import subprocess
import sys
from dataclasses import replace

from fairstream_eval.report import render, summary_table
from fairstream_eval.scores.verdict import Limits
from tests.report.outcomes import crashed, fair, log_of, make_trace, outcome_of, switch


def row(text, start):
    return next(line for line in text.splitlines() if line.startswith(start))


def test_the_first_screen():
    text = summary_table([fair(), switch(), crashed()])
    assert text.startswith("fairstream: Tree, demographic parity, 3 seeds, limit 0.10\n")
    assert row(text, "scenario").split()[1:6] == ["full", "window", "detected", "ideal", "adaptive"]
    scores = [switch().summary("demographic_parity", name) for name in ("full", "adaptive")]
    figures = re.findall(r"\d\.\d\d", row(text, "switch"))
    assert figures[0] == f"{scores[0].value:.2f}"
    assert figures[4:7] == [f"{x:.2f}" for x in (scores[1].value, scores[1].low, scores[1].high)]
    statuses = [row(text, name).split()[-1] for name in ("steady", "switch", "broken")]
    assert statuses == ["passed", "UNFAIR", "CRASHED"]
    assert re.search(r"the full-stream score hides it: rows 0-[\d,]+ favour A over B", text)
    assert re.findall("--scenario=(.*)", text) == ["switch", "broken"]


def test_judged_metrics_come_first_and_all_are_shown():
    outcome = outcome_of([make_trace([0.3])], limits=Limits({"equal_fpr": 0.05}))
    titles = re.findall(r"fairstream: Tree, (.*)", summary_table([outcome]))
    assert titles[0] == "equal FPR, 1 seed, limit 0.05"
    assert len(titles) == 5


def test_a_row_says_where_its_seeds_or_limit_differ():
    odd = outcome_of([make_trace([0])], scenario="odd", limits=Limits({"demographic_parity": 0.2}))
    assert "passed\n  1 seed, limit 0.20\n" in summary_table([fair(), switch(), odd])


def test_it_fits_100_columns():
    unsure = outcome_of([make_trace([0.1], rows=600)], scenario="student-grade-adjustment")
    text = summary_table([unsure, switch(), replace(switch(), learner="Other")])
    assert "INCONCLUSIVE" in text
    assert "Other minus Tree" in text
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


def test_a_log_gets_noise_floors_worst_segments_and_notes():
    outcome = log_of(make_trace([0, 0.4], notes=("3 rows were left out",)))
    text = render([outcome], "text")
    floor = outcome.runs[0].card["demographic_parity", "window"].noise_floor
    assert row(text, "  noise floor").split()[3] == f"{floor:.3f}"
    worst = text.splitlines()[text.splitlines().index(row(text, "rows")) + 1].split()
    assert worst[0].endswith("-3,999")
    assert (worst[2], worst[4]) == ("B", "A")
    assert "note: 3 rows were left out" in text


def test_control_characters_do_not_reach_the_terminal():
    text = render([log_of(make_trace([0.3], names=("\x1b[2Ja", "b\nc")), Limits())], "text")
    assert "\x1b" not in text
    assert r"\x1b[2Ja against b\nc" in text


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
