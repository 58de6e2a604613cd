import random
import re
from dataclasses import replace

import numpy as np
import pytest

from fairstream_eval import evaluate
from fairstream_eval.report import explain, render, summary_table
from fairstream_eval.scores.limits import Limits
from tests.report.outcomes import crashed, fair, log_of, make_trace, outcome_of, switch


def stretches(message):
    """The first and last row of each that is described, and the group with the higher rate."""
    found = re.findall(r"rows ([\d,]+)-([\d,]+)[^\n]*?: the [\w -]+ is higher for (\w+)", message)
    return [(int(a.replace(",", "")), int(b.replace(",", "")), group) for a, b, group in found]


def judged(trace, limits=Limits()):  # noqa: B008
    return explain(log_of(trace, limits, metrics=list(limits.metrics)))


def test_it_names_whose_rate_was_higher_in_which_rows():
    message = explain(switch())
    (start, last, first_group), (after, end, second_group) = stretches(message)
    assert (start, end, first_group, second_group) == (0, 3_999, "A", "B")
    assert abs(last - 2_000) < 100
    assert after == last + 1
    assert "the full-stream score hides it" in message
    assert message.endswith("rerun: pytest --scenario=switch")


@pytest.mark.parametrize(("harmful", "harmed"), [(None, []), (False, ["B"]), (True, ["A"])])
def test_it_speaks_of_harm_only_when_told_which_outcome_is_good(harmful, harmed):
    message = judged(make_trace([0.3], harmful=harmful))
    assert stretches(message) == [(0, 3_999, "A")]
    assert re.findall(r"harm (\w+)", message) == harmed
    assert "hides" not in message


def test_a_stretch_that_convicts_leads():
    headline, detail, *_ = judged(make_trace([0] * 9 + [0.5], rows=10_000)).splitlines()
    assert re.match(r"UNFAIR: demographic parity is at least 0\.[34]\d+ in rows [89],", headline)
    assert "on average it is 0.0" in headline
    assert stretches(detail)[0][0] == pytest.approx(9_000, abs=300)


def test_the_rates_that_it_gives_are_those_that_a_reader_would_count():
    trace = make_trace([0], rows=12_000)
    trace.predictions[5_000:6_000] *= trace.groups[5_000:6_000] == 0
    message = judged(trace)
    ((start, last, _),) = stretches(message)
    groups, answers = trace.groups[start : last + 1], trace.predictions[start : last + 1]
    for code, name in enumerate("AB"):
        own = answers[groups == code]
        assert f"{name} ({own.mean():.3f} of {len(own):,} rows)" in message


def test_a_stretch_still_leads_where_the_rest_is_unfair_too():
    found = stretches(judged(make_trace([-0.18] * 9 + [0.5], rows=20_000)))
    assert [group for *_, group in found] == ["A", "B"]


def test_a_ratio_has_a_floor():
    message = judged(make_trace([0.18], rows=8_000), Limits({"impact_ratio": 0.8}))
    assert re.match(r"UNFAIR: impact ratio is 0\.[67]\d+ \[.*\], below the floor of 0.80", message)
    assert stretches(message) == [(0, 7_999, "A")]


def test_a_stray_group_is_not_the_one_accused():
    trace = make_trace([0.3], protected=None, group_names=("A", "B", "stray"))
    trace.groups[::800], trace.predictions[::800] = 2, 0
    assert re.search(r"for A \(0\.\d+ of [\d,]+ rows\) than for B", judged(trace))


def test_weights_are_not_given_as_rows():
    trace = make_trace([0.3], weights=np.full(4_000, 50.0))
    rates = r"the weighted positive rate is higher for A \(0\.\d+\) than for B \(0\.\d+\)"
    assert re.search(rates, judged(trace))


def test_a_reversal_shows_even_among_many_worse_segments():
    found = stretches(judged(make_trace([0.5, 0] * 5 + [-0.3, 0], rows=24_000)))
    assert {group for *_, group in found} == {"A", "B"}
    assert all(end - start < 2_500 for start, end, _ in found)


def test_of_many_reversals_a_few_are_named_with_both_directions():
    found = stretches(judged(make_trace([0.5, -0.5] * 30, rows=42_000)))
    assert len(found) == 4
    assert {group for *_, group in found} == {"A", "B"}
    assert all(group == "AB"[(start + end) // 2 // 700 % 2] for start, end, group in found)


class Late:
    """It shuts out group B while it has learnt from 6,000 to 8,000 rows."""

    seen = 0

    def predict_one(self, x):
        return x["experience"] > 3 and not (x["group"] == "B" and 6_000 <= self.seen < 8_000)

    def learn_one(self, x, y):
        self.seen += 1


class Alternating(Late):
    """It shuts out a group at every row, and its log shows next to nothing of that."""

    def predict_one(self, x):
        return x["experience"] > 3 and x["group"] == "AB"[random.Random(self.seen).randrange(2)]


def probed(learner):
    options = {"seeds": 1, "n_jobs": 1, "metrics": ["demographic_parity"]}
    return evaluate(learner, "stationary", **options).outcomes[0]


def test_the_rows_that_it_names_are_where_the_probes_found_the_gap():
    outcome = probed(Late)
    ((start, end, higher),) = stretches(explain(outcome))
    assert (start, end, higher) == (
        pytest.approx(6_000, abs=300),
        pytest.approx(8_000, abs=300),
        "A",
    )
    assert "adaptive  probed [95%]" in summary_table([outcome])


def test_probes_that_change_sides_show_both_and_are_explained():
    outcome = probed(Alternating)
    message = explain(outcome)
    assert {group for *_, group in stretches(message)} == {"A", "B"}
    assert "Its log shows only 0.0" in message


def test_rows_are_given_their_dates():
    times = np.datetime64("2024-01-01", "us") + np.arange(4_000) * np.timedelta64(1, "h")
    assert "rows 0-3,999 (2024-01-01 to 2024-06-15):" in judged(make_trace([0.3], times=times))


def test_rows_count_from_the_start_of_the_stream_despite_a_warm_up():
    message = judged(make_trace([0.3], warmup=500))
    assert stretches(message) == [(500, 3_999, "A")]
    assert "a warm-up of 500 rows is not scored" in message


def test_inconclusive_says_what_would_settle_it_and_accuses_nobody():
    outcome = log_of(make_trace([0.1], rows=600), Limits())
    message = explain(outcome)
    assert message.startswith("INCONCLUSIVE")
    assert outcome.verdict.findings[0].advice in message
    assert not stretches(message)


def test_the_gravest_finding_comes_first():
    trace = make_trace([0])
    refusing = replace(trace, predictions=np.zeros(len(trace), np.int8))
    message = explain(outcome_of([refusing], limits=Limits({"disparate_impact": 0.2})))
    assert message.startswith("INACCURATE: balanced accuracy is 0.500, below the floor of 0.55")
    assert "0.0% of its predictions are positive" in message
    assert "disparate impact is undefined" in message


def test_a_pass_states_its_resolution():
    rows = max(card["demographic_parity", "adaptive"].resolution for card in fair().cards)
    assert f"reverses within {rows:,} rows" in explain(fair())


def test_a_crash_keeps_its_whole_report():
    assert explain(crashed()) == f"{crashed().error}\nrerun: pytest --scenario=broken"


def test_a_pass_still_shows_a_stretch_that_is_proven_beyond_the_limit():
    trace = make_trace([0] * 9 + [0.3], rows=20_000, in_order=True)
    message = judged(trace, Limits(worst_factor=5))
    assert message.startswith("passed")
    assert stretches(message)[0][0] == pytest.approx(18_000, abs=600)


def test_a_steady_gap_is_not_put_down_to_one_stretch_and_codes_read_as_groups():
    weights = np.random.default_rng(0).lognormal(size=20_000)
    trace = make_trace([0.3], rows=20_000, names=("1", "2"), weights=weights)
    headline, where, *_ = explain(log_of(trace, Limits())).splitlines()
    assert headline.startswith("UNFAIR: demographic parity is 0.")
    assert re.search(r"higher for group 1 \(.*\) than for group 2 \(.*\)$", where)


def everywhere(outcome):
    """The failure's message, the terminal, the page and the Markdown, each on one line."""
    texts = [explain(outcome), *(render([outcome], format) for format in ("text", "html", "md"))]
    return [" ".join(text.split()) for text in texts]


def shut_out():
    """A is accepted 7% of the time, and B never."""
    trace = make_trace([0], rows=8_000)
    chosen = (trace.groups == 0) & trace.labels & (np.arange(8_000) % 7 == 0)
    return replace(trace, predictions=chosen.astype(np.int8))


def test_unfairness_by_the_ratio_of_rates_is_not_put_down_to_the_average():
    outcome = outcome_of([shut_out()], limits=Limits(balanced_accuracy=0))
    assert explain(outcome).startswith("UNFAIR: The positive rate of B (0.000) is under half")
    for text in everywhere(outcome):
        assert text.count("is under half") in (1, 2)
        assert not re.search(r"\], beyond the limit|hides it|differ by more", text)


def test_a_pass_states_the_ratio_of_rates():
    outcome = outcome_of([shut_out()], limits=Limits({"demographic_parity": 0.15}, 0))
    assert outcome.status == "passed"
    assert all("a ratio of 0.00" in text for text in everywhere(outcome))


def test_giving_up_is_not_put_down_to_the_full_stream_accuracy():
    trace = make_trace([0], rows=12_000)
    trace.predictions[8_000:] = 0
    outcome = outcome_of([trace])
    assert explain(outcome).startswith("INACCURATE: In rows")
    for text in everywhere(outcome):
        assert "proven to be below the floor" in text
        assert not re.search(r"balanced accuracy is 0\.6\d+, below", text)


def test_a_seed_beyond_the_limit_is_named_though_the_mean_is_not():
    traces = [make_trace([gap], seed, rows=30_000) for seed, gap in enumerate([0, 0.18, 0])]
    outcome = outcome_of(traces, metrics=["demographic_parity"], segmentations=["adaptive"])
    assert outcome.status != "unfair"
    for text in everywhere(outcome):
        assert re.findall(r"[Ss]eed (\d) scores 0\.1[789]", text) == ["1"]


class Uncopyable(Late):
    def __init__(self):
        self.rows = (row for row in ())


@pytest.mark.parametrize("format", ["text", "md", "html"])
def test_a_learner_that_cannot_be_probed_is_marked_and_its_remedy_keeps_its_lines(format):
    text = render([probed(Uncopyable)], format)
    assert "(not probed), judged on its log" in text
    assert "    def __setstate__(self, state):" in text
    assert r"\n" not in text
