import re

import numpy as np
import pytest

from fairstream_eval.errors import InputError
from fairstream_eval.report.overview import overview
from fairstream_eval.scores.limits import Limits
from tests.report.outcomes import crashed, fair, log_of, make_trace, switch


def test_it_says_the_verdict_who_when_and_how_many():
    days = np.datetime64("2024-01-01", "us") + np.arange(4_000) * np.timedelta64(1, "h")
    trace = make_trace([0, 0.4], times=days, harmful=True)
    (text,) = overview([log_of(trace, Limits(), metrics=["demographic_parity"])])
    assert text.startswith("The 4,000 decisions in log.csv fail the check")
    assert re.search(r"From 2024-03-2\d to 2024-06-15, the share .* was \d\d% for group A", text)
    assert "works against A," in text
    changed, rows = re.search(r"about (\d+) of ([\d,]+) decisions on that group", text).groups()
    assert (int(changed), int(rows.replace(",", ""))) == pytest.approx((400, 1_000), rel=0.15)


def test_a_learner_gets_one_paragraph():
    (text,) = overview([fair(), switch(), crashed()])
    assert text.startswith(
        "Tree treated the groups unequally on switch. It crashed on broken. It passed on steady."
    )


def test_a_scorecard_writes_a_page_that_opens_with_them(tmp_path):
    log, path = log_of(make_trace([0.3])), tmp_path / "audit.html"
    log.report(path)
    assert "fail the check" in path.read_text("utf-8").partition("<table")[0]
    log.report(path, limits={"demographic_parity": 0.5})
    assert "pass the check: on average" in path.read_text("utf-8")
    with pytest.raises(InputError, match="Add it to `metrics`"):
        log.report(path, limits={"impact_ratio": 0.8})
