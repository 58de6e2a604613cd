import csv
import io
import json
import re
import shutil
import subprocess
from dataclasses import replace
from html.parser import HTMLParser

import numpy as np
import pytest

import fairstream_eval as fs
from fairstream_eval import report
from fairstream_eval.errors import InputError
from fairstream_eval.report.documents import notebook_html
from fairstream_eval.scores.limits import Limits
from fairstream_eval.scores.metrics import Metric
from fairstream_eval.scores.scorecard import COLUMNS
from fairstream_eval.text_table import TextTable, latex_text, markdown_text
from tests.report.outcomes import (
    AWKWARD,
    awkward,
    crashed,
    fair,
    log_of,
    make_trace,
    outcome_of,
    switch,
)


class Page(HTMLParser):
    def __init__(self, text):
        super().__init__()
        self.tags, self.attributes, self.text = [], [], ""
        self.feed(text)

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)
        self.attributes += attributes

    def handle_data(self, data):
        self.text += data


def csv_rows(outcomes):
    return list(csv.DictReader(io.StringIO(report.render(outcomes, "csv"))))


def test_a_logs_csv_is_its_scorecard_at_full_precision():
    outcome = log_of(make_trace([0.3]))
    rows = csv_rows([outcome])
    assert tuple(rows[0]) == COLUMNS
    assert [float(row["value"]) for row in rows] == [cell.value for cell in outcome]


def test_csv_names_its_runs_and_holds_no_formula():
    rows = csv_rows(awkward())
    assert tuple(rows[0]) == ("learner", "scenario", "seed", *COLUMNS)
    assert {row["learner"] for row in rows} == {"<b>", "a_b & c%", "'=1+1", AWKWARD[3]}


def test_a_carriage_return_splits_no_csv_row():
    text = report.render([replace(switch(), learner="a\r=1+1", scenario="\r=2")], "csv")
    rows = list(csv.reader(io.StringIO(text, newline="")))[1:]
    assert {tuple(row[:2]) for row in rows} == {("a\r=1+1", "'\r=2")}


def test_json_records_arguments_settings_and_versions():
    class Rule:
        def __init__(self, cutoff, api_key="hush", helper=object()):  # noqa: B008
            self.cutoff, self.api_key, self.helper = cutoff, api_key, helper

        def predict_one(self, x):
            return x["experience"] > self.cutoff

        def learn_one(self, x, y):
            pass

    learners = {"built": Rule(4), "named": fs.load_learner(Rule, params={"cutoff": 5})}
    options = {"seeds": [7], "probe": False, "n_jobs": 1, "metrics": ["accuracy"], "warmup": 9}
    data = json.loads(
        report.render(fs.evaluate(learners, "stationary", **options).outcomes, "json")
    )
    built, named = data["outcomes"]
    assert built["arguments"] == {"cutoff": 4, "api_key": "(hidden)", "helper": "<object object>"}
    assert (named["arguments"], named["source"][-4:]) == ({"cutoff": 5}, "Rule")
    assert (built["settings"]["warmup"], built["runs"][0]["seed"]) == (9, 7)
    assert data["versions"]["numpy"] == np.__version__


def test_json_does_not_grow_with_the_segments():
    log = log_of(make_trace([0.5, -0.5] * 150, rows=60_000), metrics=["demographic_parity"])
    text = report.render([log], "json")
    scores = {s["segmentation"]: s for s in json.loads(text)["outcomes"][0]["runs"][0]["scores"]}
    assert (scores["ideal"]["n_segments"], scores["ideal"]["segments"]) == (300, None)
    assert len(text) < 30_000


@pytest.mark.parametrize("format", [name for name in report.FORMATS if name != "csv"])
def test_every_report_defines_the_metrics_that_it_shows(format):
    mine = Metric("equal_npv", lambda tp, fp, fn, tn: (tn, tn + fn), description="It is mine.")
    options = {"limits": Limits({mine: 0.1}), "metrics": [mine, "kappa"]}
    for item in (log_of(make_trace([0.3]), **options), outcome_of([make_trace([0.3])], **options)):
        text = report.render([item], format)
        assert "It is mine." in text
        assert "guessing scores 0 and making" in text


@pytest.mark.parametrize("format", ["text", "json", "md", "html"])
@pytest.mark.parametrize("limits", [None, Limits()])
def test_a_log_without_labels_says_that_accuracy_was_not_judged(format, limits):
    unknown = np.zeros(4_000, bool)
    log = log_of(make_trace([0], labels=unknown, labelled=unknown), limits)
    assert "accuracy was not judged" in report.render([log], format)


def test_json_is_strict_and_complete():
    data = json.loads(report.render(awkward(), "json"), parse_constant=pytest.fail)
    assert (data["format"], data["version"]) == ("fairstream report", 1)
    assert [found["status"] for found in data["outcomes"]] == [o.status for o in awkward()]
    by_scenario = {found["scenario"]: found for found in data["outcomes"]}
    assert by_scenario["infinite"]["findings"][0]["value"] == "Infinity"
    assert by_scenario["undefined"]["findings"][0]["value"] is None
    assert by_scenario["broken"]["error"] == crashed().error
    ideal = next(
        s for s in data["outcomes"][0]["runs"][0]["scores"] if s["segmentation"] == "ideal"
    )
    assert [(s["start"], s["stop"], s["lower"]) for s in ideal["segments"]] == [
        (0, 2_000, "a_b & c%"),
        (2_000, 4_000, "<b>"),
    ]


def test_names_stay_text_in_the_page():
    page = Page(report.render(awkward(), "html"))
    assert all(name in page.text for name in AWKWARD)
    # Were the name <b> a tag anywhere, there would be more of them than under another name.
    text = report.render([replace(switch(("<b>", "B")), learner="<b>", scenario="<b>")], "html")
    assert Page(text).tags == Page(report.render([switch()], "html")).tags


def test_the_page_needs_nothing_else_and_leads_with_the_verdicts():
    text = report.render(awkward(), "html")
    page = Page(text)
    assert not {"script", "link", "img", "iframe"} & set(page.tags)
    assert all(value.startswith("#") for name, value in page.attributes if name in ("href", "src"))
    assert not re.search(r"url\(|@import", text)
    assert not any(re.search("nan|inf", value) for name, value in page.attributes if name == "d")
    assert page.tags.index("table") < page.tags.index("svg")
    assert page.tags.count("details") == sum(len(outcome.runs) for outcome in awkward())


def test_the_page_does_not_grow_with_the_rows():
    short, long = (
        len(report.render([log_of(make_trace([0.3, -0.3], rows=rows))], "html"))
        for rows in (4_000, 400_000)
    )
    assert long < 1.2 * short < 40_000


def test_a_notebook_keeps_its_own_styles():
    text = notebook_html([switch()])
    rules = re.findall(r"^([^@\n]*) \{", text.partition("</style>")[0], re.MULTILINE)
    assert len(rules) > 10
    assert all(part.startswith(".fairstream") for rule in rules for part in rule.split(", "))
    assert "svg" in Page(text).tags


def test_names_stay_text_in_markdown():
    assert markdown_text("<b> a_b & *c* [x](y) |") == r"&lt;b&gt; a\_b &amp; \*c\* [x\](y) \|"
    blocks = report.render(awkward(), "md").split("\n\n")
    table = next(block for block in blocks if block.startswith("|")).splitlines()
    assert {len(re.findall(r"(?<!\\)\|", line)) for line in table} == {10}


def test_names_stay_text_in_latex():
    assert latex_text("<a_b> & c% --") == r"\textless{}a\_b\textgreater{} \& c\% -{}-"
    assert latex_text(r"[\x") == r"{[}\textbackslash{}x"


def test_a_long_latex_table_is_split_and_loses_no_row():
    rows = [(f"row{k}", ("1.0", "± 0.1")) for k in range(60)]
    floats = TextTable("Long.", ["a", "b"], ["first", *rows[:22], "second", *rows[22:]]).latex()
    assert re.findall(r"row(\d+)", floats) == [str(k) for k in range(60)]
    assert re.findall(r"\\emph\{(\w+)", floats) == ["first", "second", "second"]


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs pdflatex")
def test_the_latex_compiles(tmp_path):
    report.write_report([*awkward(), replace(fair(), scenario="*")], tmp_path / "runs.tex")
    report.write_report([log_of(make_trace([0.3], names=AWKWARD[:2]))], tmp_path / "log.tex")
    source = r"\documentclass{article}\usepackage{booktabs}\begin{document}"
    (tmp_path / "main.tex").write_text(source + r"\input{runs}\input{log}\end{document}")
    command = ["pdflatex", "-draftmode", "-halt-on-error", "-interaction=nonstopmode", "main.tex"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout


@pytest.mark.parametrize("format", [name for name in report.FORMATS if name != "csv"])
def test_sparse_results_are_still_reported(format):
    assert "crashed" in report.render([crashed()], format).lower()
    for scoring in ({"metrics": ["accuracy"]}, {"segmentations": ["window"]}):
        assert "log.csv" in report.render([log_of(make_trace([0.3]), **scoring)], format)
    assert "log.csv" in report.render([log_of(make_trace([0], rows=1, names=("A",)))], format)


def test_the_extension_chooses_the_format(tmp_path):
    report.write_report([switch()], tmp_path / "new" / "r.JSON")
    assert (tmp_path / "new" / "r.JSON").read_text() == report.render([switch()], "json")


@pytest.mark.parametrize(
    ("path", "cause"),
    [("r.pdf", "must end in"), ("folder.md", "is a folder"), ("file/r.md", "not a folder")],
)
def test_a_bad_path_is_refused_early(tmp_path, path, cause):
    (tmp_path / "folder.md").mkdir()
    (tmp_path / "file").touch()
    with pytest.raises(InputError, match=cause):
        report.check_report_path(tmp_path / path)


def test_signs_that_pdflatex_lacks_are_set_as_mathematics():
    assert latex_text("age ≥50, λ=1") == r"age $\geq$50, $\lambda$=1"
