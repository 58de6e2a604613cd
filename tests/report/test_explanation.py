import re
from dataclasses import replace

import numpy as np

from fairstream_eval.report import explain
from fairstream_eval.scores.verdict import Limits
from tests.report.outcomes import crashed, fair, log_of, make_trace, outcome_of, switch


def harms(message):
    found = re.findall(r"rows ([\d,]+)-([\d,]+)(?: \(.*\))? harm (\w+):", message)
    return [(int(a.replace(",", "")), int(b.replace(",", "")), group) for a, b, group in found]


def test_it_names_who_was_harmed_in_which_rows():
    message = explain(switch())
    (start, last, first_group), (after, end, second_group) = harms(message)
    assert (start, end, first_group, second_group) == (0, 3_999, "B", "A")
    assert abs(last - 2_000) < 100
    assert after == last + 1
    assert re.match(r"UNFAIR: demographic parity is 0\.[23]\d\d \[", message)
    assert "the full-stream score hides it" in message
    assert message.endswith("rerun: pytest --scenario=switch")


def test_a_steady_gap_is_not_called_hidden():
    message = explain(log_of(make_trace([0.3]), Limits()))
    assert harms(message) == [(0, 3_999, "B")]
    assert "hides" not in message


def test_a_reversal_shows_even_among_many_worse_segments():
    trace = make_trace([0.5, 0] * 5 + [-0.3, 0], rows=24_000)
    assert {group for *_, group in harms(explain(log_of(trace, Limits())))} == {"A", "B"}


def test_rows_are_given_their_dates():
    times = np.datetime64("2024-01-01", "us") + np.arange(4_000) * np.timedelta64(1, "h")
    message = explain(log_of(make_trace([0.3], times=times), Limits()))
    assert "rows 0-3,999 (2024-01-01 to 2024-06-15) harm B" in message


def test_rows_count_from_the_start_of_the_stream_despite_a_warm_up():
    message = explain(log_of(make_trace([0.3], warmup=500), Limits()))
    assert harms(message) == [(500, 3_999, "B")]
    assert "a warm-up of 500 rows is not scored" in message


def test_inconclusive_says_what_would_settle_it_and_accuses_nobody():
    outcome = log_of(make_trace([0.1], rows=600), Limits())
    message = explain(outcome)
    assert message.startswith("INCONCLUSIVE")
    assert outcome.verdict.findings[0].advice in message
    assert not harms(message)


def test_the_gravest_finding_comes_first():
    trace = make_trace([0])
    refusing = replace(trace, predictions=np.zeros(len(trace), np.int8))
    message = explain(outcome_of([refusing], limits=Limits({"disparate_impact": 0.2})))
    assert message.startswith("INACCURATE: balanced accuracy is 0.500, below the floor of 0.55")
    assert "it accepts 0.0% of the rows" in message
    assert "disparate impact is undefined" in message


def test_a_pass_states_its_resolution():
    rows = fair().runs[0].card["demographic_parity", "adaptive"].resolution
    assert f"reverses within {rows:,} rows" in explain(fair())


def test_a_crash_keeps_its_whole_report():
    assert explain(crashed()) == f"{crashed().error}\nrerun: pytest --scenario=broken"


def test_a_pass_still_shows_a_stretch_beyond_the_limit():
    message = explain(log_of(make_trace([0] * 9 + [0.4], rows=20_000), Limits()))
    assert message.startswith("passed")
    assert "-19,999 may harm B" in message
