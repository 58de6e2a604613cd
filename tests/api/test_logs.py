import inspect
import subprocess
import sys
import typing
from dataclasses import fields

import numpy as np
import pandas as pd
import pytest

import fairstream_eval as fs
from fairstream_eval.harness.settings.score_options import ScoreOptions

GROUPS = np.tile(["A", "B"], 2_000)
# B is shut out, and A is accepted half of the time.
SCORES = np.random.default_rng(0).random(4_000) * (GROUPS == "A")
LOG = {"y_pred": SCORES, "sensitive_features": GROUPS, "threshold": 0.5}


def test_a_log_without_labels_is_scored_judged_and_reported(tmp_path):
    assert fs.score(**LOG).verdict is None
    audit = fs.score(**LOG, harmful=False, limits={"impact_ratio": 0.8})
    assert (audit.status, audit["impact_ratio", "full"].value) == ("unfair", 0)
    assert audit["demographic_parity", "full"].value == np.mean(SCORES[::2] >= 0.5)
    audit.report(tmp_path / "audit.md")
    assert "UNFAIR" in (tmp_path / "audit.md").read_text("utf-8")


def test_a_scorecard_shows_its_verdict_and_is_false_unless_it_passed():
    unfair = fs.score(**LOG | {"sensitive_features": np.char.add("<i>", GROUPS)}, impact_ratio=0.8)
    assert not unfair
    assert repr(unfair).startswith("UNFAIR")
    assert "UNFAIR" in unfair._repr_html_()
    assert "<i>" not in unfair._repr_html_()
    assert fs.score(**LOG, demographic_parity=0.9)
    assert repr(fs.score(**LOG)).startswith("metric")


def test_no_finding_is_not_called_a_gap_within_the_limit():
    card = fs.score(**LOG, subgroups={"half": np.arange(4_000) // 2 % 2})
    assert "no subgroup is proven beyond both the limit and everyone's gap" in repr(card)


def test_times_give_calendar_windows():
    days = np.datetime64("2024-01-01") + (np.arange(4_000)[::-1] // 50).astype("m8[D]")
    card = fs.score(**LOG, time=days, window="month")
    assert card["demographic_parity", "window"].changepoints == [31 * 50, 60 * 50]


def test_a_trace_is_scored_as_its_arrays_are():
    audit = fs.score(**LOG, window=500)
    assert fs.score_trace(audit.trace, window=500).to_frame().equals(audit.to_frame())
    with pytest.raises(fs.InputError, match="a log is no scenario"):
        fs.score_trace(audit.trace, limits={"debiasing::equal_fpr": 0.1})
    with pytest.raises(fs.InputError, match="str is no Trace"):
        fs.score_trace("log.csv")


def test_scoring_a_log_loads_nothing_that_runs_learners():
    program = (
        "import sys, numpy as np, fairstream_eval as fs;"
        "fs.score(y_pred=np.arange(2), sensitive_features=np.arange(2));"
        "assert not {'pandas', 'river', 'fairstream_eval.harness.run'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", program], check=True)


@pytest.mark.parametrize("function", [fs.score, fs.score_trace])
def test_every_option_is_a_typed_keyword_with_its_default(function):
    parameters, hints = inspect.signature(function).parameters, typing.get_type_hints(function)
    assert parameters.keys() == hints.keys() - {"return"}
    for option in (one for one in fields(ScoreOptions) if one.metadata):
        assert parameters[option.name].default == option.default
    with pytest.raises(TypeError, match="demographic_pairty"):
        function(demographic_pairty=0.1)


def test_a_limit_can_be_a_keyword():
    audit = fs.score(**LOG, limits={"impact_ratio": 0.8}, demographic_parity=0.6)
    found = {finding.metric: finding.status for finding in audit.verdict.findings}
    assert found == {"impact_ratio": "unfair", "demographic_parity": "passed"}


@pytest.mark.parametrize(
    ("features", "cause"),
    [
        ([pd.Series(GROUPS), pd.Series(GROUPS)], "a list of columns"),
        ([list(GROUPS), list(GROUPS)], "a list of columns"),
        (np.array([GROUPS, GROUPS]), "transposed"),
        (pd.DataFrame([GROUPS, GROUPS]), "transposed"),
    ],
)
def test_columns_in_place_of_rows_get_one_short_line(features, cause):
    with pytest.raises(fs.InputError, match=cause) as refusal:
        fs.score(**LOG | {"sensitive_features": features})
    assert len(str(refusal.value)) < 200


def test_rows_without_a_group_are_not_said_to_lack_a_prediction():
    groups = np.where(np.arange(4_000) % 3, GROUPS, None)
    audit = fs.score(**LOG | {"sensitive_features": groups}, missing_groups="drop")
    assert (audit.unpredicted, audit.notes) == (0, ("1,334 rows without a group were left out",))
