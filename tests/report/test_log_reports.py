"""A log's report, held against what pandas counts on the same rows."""

import html
import json
import re
from importlib.metadata import version
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest

import fairstream_eval as fs
from fairstream_eval.report import explain, render

PARITY = "demographic_parity"
READABLE = ["text", "md", "html", "tex"]


def year(gap, rows=24_000, groups=("A", "B"), seed=0):
    """A year of decisions. `gap` gives each row's advantage of the first group."""
    random = np.random.default_rng(seed)
    minutes = np.sort(random.integers(365 * 24 * 60, size=rows))
    log = pd.DataFrame({"when": pd.Timestamp("2023-01-01") + pd.to_timedelta(minutes, "min")})
    log["group"], log["site"] = random.choice(groups, rows), random.choice(["east", "west"], rows)
    log["age"], log["month"] = random.integers(20, 70, rows), log["when"].dt.month
    accepted = random.random(rows) < 0.4 + gap(log) * (log["group"] == groups[0])
    return log.assign(decision=np.where(accepted, "approve", "refuse"), accepted=accepted)


def audit(source, limit=0.1, scoring=None, **reading):
    columns = {"prediction": "decision", "pos_label": "approve", "group": "group", "time": "when"}
    trace = fs.read_log(source, **columns, **reading)
    return fs.score_trace(trace, limits={PARITY: limit}, metrics=[PARITY], **scoring or {})


def words(card, format):
    """A report's text on one line, without tags."""
    text = render([card], format)
    text = html.unescape(re.sub(r"<[^>]*>", " ", text)) if format == "html" else text
    return " ".join(text.split())


def row(card, start):
    return next(line for line in render([card]).splitlines() if line.startswith(start))


@pytest.fixture(scope="module")
def spring():
    return year(lambda log: 0.35 * log["month"].isin([3, 4]))


@pytest.mark.parametrize("format", READABLE)
def test_the_table_by_month_is_a_pivot_table(spring, format):
    text, rates = (
        words(audit(spring), format),
        spring.groupby(["month", "group"])["accepted"].mean(),
    )
    for month in range(1, 13):
        figures = rf"{rates[month, 'A']:.3f}\D[^-]*?{rates[month, 'B']:.3f}"
        assert re.search(rf"2023-{month:02}\b[^-]*?{figures}", text)


def test_each_rate_in_the_table_has_the_interval_of_by_period(spring):
    card = audit(spring)
    for _, own in card.by_period("month").query("period == '2023-03'").iterrows():
        assert f"{own.rate:.3f} [{own.low:.2f}, {own.high:.2f}]" in row(card, "2023-03")


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize("within", [None, "site"])
def test_a_filter_on_the_dates_of_the_message_gives_its_rates(seed, within):
    log = year(lambda log: 0.35 * log["when"].between("2023-05-10 13:00", "2023-07-20"), seed=seed)
    pattern = r"\((\S+) to (\S+)\): the positive rate is higher for (A \(.*\) than for B \(.*\))"
    message = explain(audit(log, within=within))
    site, first, last, rates = re.search(
        r"  (?:site (\w+), )?rows \S+ " + pattern, message
    ).groups()
    log = log[log["site"] == site] if site else log
    counted = log[log["when"].dt.floor("D").between(first, last)].groupby("group")["accepted"]
    each = [f"{name} ({own.mean():.3f} of {len(own):,} rows)" for name, own in counted]
    assert rates == " than for ".join(each)


@pytest.mark.parametrize("format", ["text", "md", "html"])
@pytest.mark.parametrize(("usual", "status"), [(0.085, "inconclusive"), (0, "passed")])
def test_periods_beyond_the_limit_are_named_whatever_the_verdict(usual, status, format):
    log = year(lambda log: np.where(log["month"].isin([3, 9]), 0.19, usual), rows=36_000)
    card = audit(log)
    assert card.status == status
    assert "proven to miss the limit in 2 of 12: 2023-03 and 2023-09" in words(card, format)
    assert not re.search(r"holds the limit|a limit of 0\.", words(card, format))


def test_chance_alone_names_no_period():
    named = [
        "proven to miss" in render([audit(year(lambda _: 0.1, 6_000, seed=s))]) for s in range(20)
    ]
    assert sum(named) <= 3


@pytest.mark.parametrize(
    ("days", "kind"), [(2, "hour"), (10, "day"), (60, "week"), (3_000, "quarter")]
)
def test_the_period_suits_the_length_of_the_log(days, kind):
    log = year(lambda _: 0, rows=2_000)
    log["when"] = log["when"].min() + (log["when"] - log["when"].min()) * (days / 365)
    assert f"By {kind}:" in render([audit(log)])


def test_a_window_names_the_period(spring):
    assert row(audit(spring, scoring={"window": "quarter"}), "2023-Q1")


@pytest.mark.parametrize("format", [*READABLE, "json"])
def test_it_says_what_it_was_made_from_and_hides_the_folder(spring, format, tmp_path):
    spring.head(2_000).to_csv(tmp_path / "loans.csv", index=False)
    card = audit(tmp_path / "loans.csv", harmful=False, scoring={"min_group_size": 25})
    text = words(card, format).replace("\\", "")
    facts = ["loans.csv", "approve", "time = when", "harmful = False", "min_group_size=25"]
    assert [fact for fact in [*facts, version("fairstream-eval")] if fact not in text] == []
    assert tmp_path.name not in text


def test_under_within_each_stratum_is_listed_and_named():
    log = year(lambda log: np.where(log["site"] == "east", 0.3, 0.0))
    card, rates = audit(log, within="site"), log.groupby(["site", "group"])["accepted"].mean()
    for site in ("east", "west"):
        assert re.findall(r"0\.\d{3}", row(card, site))[:2] == [f"{r:.3f}" for r in rates[site]]
    assert [row(card, site).endswith("PROVEN") for site in ("east", "west")] == [True, False]
    assert re.search(r"site east, rows .* is higher for A", explain(card))
    assert "site west" not in explain(card)


def test_a_green_badge_says_why_it_stands_above_unequal_rates():
    log = year(lambda _: 0)
    east = np.random.default_rng(1).random(len(log)) < np.where(log["group"] == "A", 0.8, 0.2)
    log["site"] = np.where(east, "east", "west")
    log.loc[~east, "decision"] = "refuse"
    card = audit(log, within="site")
    page = words(card, "html")
    assert "passed on demographic parity within site" in page
    assert page.count("These mix every site, so the verdict does not rest on them.") == 2
    assert "proven to miss" not in page


def test_where_only_the_whole_log_is_beyond_the_limit_the_first_line_has_both_figures():
    log = year(lambda _: 0)
    late = log["month"] > 6
    log["group"] = np.where((log["age"] < 60) == late, "A", "B")
    log.loc[~late & (log["site"] == "east"), "decision"] = "refuse"
    rates = (log["decision"] == "approve").groupby(log["group"]).mean()
    headline = explain(audit(log)).splitlines()[0]
    assert re.match(r"INCONCLUSIVE: demographic parity is 0\.0\d+ \[.*\] in stretches", headline)
    assert f"{rates['A'] - rates['B']:.3f} over the whole log" in headline


def test_a_pass_on_pooled_rates_says_so_and_still_names_the_periods():
    card = audit(
        year(lambda log: np.where(log["month"] > 6, 0.3, -0.3)), scoring={"judged": "full"}
    )
    page = words(card, "html")
    assert "passed on demographic parity with all times pooled" in page
    assert "proven to miss the limit in 12 of 12" in page


def test_against_a_reference_each_group_is_scored_and_marked():
    log = year(lambda _: 0.3, groups=("A", "B", "C", "D"))
    log.loc[(log["group"] == "D") & (log["age"] < 55), "decision"] = "refuse"
    card = audit(log, reference="B")
    table = render([card]).partition("Each group's demographic parity against B.")[2]
    lines = table.split("\n\n")[0].splitlines()[2:]
    assert {line[0]: line.endswith("PROVEN") for line in lines} == {"A": 1, "C": 0, "D": 1}
    assert sorted(json.loads(render([card], "json"))["outcomes"][0]["findings"][0]["beyond"]) == [
        "A",
        "D",
    ]
    assert "svg" in render([card], "html")


def test_the_rest_that_a_protected_group_is_compared_with_has_a_row():
    log = year(lambda _: 0.3, rows=3_000, groups=("A", "B", "C"))
    rest = log.query("group != 'B'")["accepted"]
    figures = row(audit(log, protected="B"), "everyone else").split()[2:]
    assert figures == [f"{len(rest):,}", f"{rest.mean():.3f}"]


def test_rows_without_a_group_are_not_said_to_lack_a_prediction(spring):
    text = render(
        [
            audit(
                spring.assign(group=spring["group"].where(spring["age"] > 22)),
                missing_groups="drop",
            )
        ]
    )
    assert "without a group" in text
    assert "no prediction" not in text


def test_json_counts_no_errors_in_a_log_without_labels(spring):
    text = render([audit(spring)], "json")
    march = json.loads(text)["outcomes"][0]["breakdowns"][0]["segments"][2]
    own = spring.query("month == 3 and group == 'A'")["accepted"]
    assert march["counts"]["A"] == {"negative": (~own).sum(), "positive": own.sum()}
    assert '"fp"' not in text


def test_charts_are_spaced_by_time_and_break_where_there_are_no_rows():
    log = year(lambda _: 0, rows=60_000)
    # January has most of the rows, and the summer none.
    log = log[(log["month"] == 1) | (~log["month"].isin([6, 7, 8]) & (log["age"] < 23))]
    picture = ElementTree.fromstring(re.search("<svg.*?</svg>", render([audit(log)], "html"))[0])
    ticks = {t.text: float(t.get("x")) for t in picture.iter() if (t.text or "").startswith("2023")}
    steps = np.diff(list(ticks.values()))
    assert len(steps) >= 4
    assert steps == pytest.approx(steps.mean(), rel=0.05)
    line = next(p.get("d") for p in reversed([*picture.iter()]) if p.get("stroke") == "#0072b2")
    assert line.count("M") == 2


@pytest.fixture(scope="module")
def searched():
    log = year(
        lambda log: 0.45 * ((log["site"] == "east") & (log["age"] < 35) & (log["month"] > 6))
    )
    return audit(log, subgroups=["site", "age"])


@pytest.mark.parametrize("format", ["text", "md", "html"])
def test_a_subgroup_gets_a_sentence_and_each_column_its_remaining_gap(searched, format):
    found, text = searched.subgroups[0], words(searched, format)
    assert f"here {found.conditions}, in rows {found.start:,}-{found.stop - 1:,}" in text
    assert f"a gap of {found.gap:.3f}, proven to be at least {found.low:.3f}" in text
    assert re.search(r"0\.\d+ within site and 0\.\d+ within age", text)


def test_a_verdict_that_rests_on_a_subgroup_does_not_blame_the_average(searched):
    headline = explain(searched).splitlines()[0]
    assert headline.startswith("UNFAIR")
    assert searched.subgroups[0].conditions in headline
    assert "], beyond the limit" not in headline


def test_the_page_draws_a_subgroup_and_json_holds_it(searched):
    assert re.search(r"everyone .* this subgroup", words(searched, "html"))
    (run,) = json.loads(render([searched], "json"))["outcomes"][0]["runs"]
    assert run["subgroups"][0]["where"] == searched.subgroups[0].where
    assert set(run["gaps_within"][PARITY]) == {"site", "age"}


def test_it_tells_of_rows_without_a_group_and_of_the_pair_that_each_period_shows():
    log = year(lambda log: 0.2, rows=3_000, groups=("A", "B", "C"))
    plain = words(audit(log), "text")
    log.loc[::10, "group"] = None
    text = words(audit(log, missing_groups="drop", reference="B"), "text")
    for fact in ("missing_groups = drop", "those without a group", "gap to B is best proven"):
        assert fact in text
        assert fact not in plain


def test_a_period_with_one_group_names_it_once():
    log = year(lambda log: 0, rows=3_000, groups=("Xa", "Xb", "Xc"))
    log.loc[log["month"] == 3, "group"] = "Xa"
    assert row(audit(log), "2023-03").count("Xa") == 1


def test_it_says_when_a_table_of_counts_is_read_as_periods():
    table = {"y_pred": [1, 0, 1, 0] * 3, "sensitive_features": list("aabb") * 3}
    card = fs.score(**table, counts=[30, 20, 25, 35] * 3)
    assert "read as 3 periods" in words(card, "text")
