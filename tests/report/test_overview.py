import re

import numpy as np
import pytest

import fairstream_eval as fs
from fairstream_eval.errors import InputError
from fairstream_eval.report import render
from fairstream_eval.scores.limits import Limits
from tests.report.outcomes import crashed, fair, log_of, make_trace, switch


def test_it_says_the_verdict_who_when_and_how_many():
    days = np.datetime64("2024-01-01", "us") + np.arange(4_000) * np.timedelta64(1, "h")
    trace = make_trace([0, 0.4], times=days, harmful=True)
    text = render([log_of(trace, Limits(), metrics=["demographic_parity"])], "md")
    text = text.partition("\n\n")[2].partition("|")[0]  # This is all before the first table.
    assert text.startswith("The 4,000 decisions from 2024-01-01 to 2024-06-15 in log.csv fail the")
    assert "That harms the person." in text
    found = r"\(2024-03-2\d to 2024-06-15\) harm A: .* for A \(\S+ of ([\d,]+) rows\)"
    rows, changed = re.search(
        found + r".* about (\d+) more decisions went against A", text
    ).groups()
    assert (int(changed), int(rows.replace(",", ""))) == pytest.approx((400, 1_000), rel=0.15)


def test_a_page_of_several_runs_opens_with_each_verdict_and_its_reason():
    index = render([fair(), switch(), crashed()], "html").partition("<section")[0]
    assert re.findall(r'class="badge (\w+)', index) == ["passed", "unfair", "crashed"]
    assert re.findall(r"(within|beyond) the limit of 0.10", index) == ["within", "beyond"]


def test_a_scorecard_writes_a_page_that_opens_with_them(tmp_path):
    log, path = log_of(make_trace([0.3])), tmp_path / "audit.html"
    log.report(path)
    assert "fail the check" in path.read_text("utf-8").partition("<table")[0]
    log.report(path, limits={"demographic_parity": 0.5})
    assert "pass the check of demographic parity: on average" in path.read_text("utf-8")
    with pytest.raises(InputError, match="Add it to `metrics`"):
        log.report(path, limits={"impact_ratio": 0.8})


def test_the_whole_of_a_bad_episode_is_told(tmp_path):
    rng, rows = np.random.default_rng(0), np.arange(24_000)
    groups = rng.integers(2, size=24_000)
    accepted = (rng.random(24_000) < 0.5) & ~((groups == 1) & (rows // 2_000 == 5))
    fs.score(y_pred=accepted, sensitive_features=groups, limits={"demographic_parity": 0.1}).report(
        tmp_path / "audit.md"
    )
    ends = re.search(r"rows ([\d,]+)-([\d,]+): the", (tmp_path / "audit.md").read_text())
    assert [int(end.replace(",", "")) for end in ends.groups()] == pytest.approx(
        [1e4, 12e3], abs=60
    )
