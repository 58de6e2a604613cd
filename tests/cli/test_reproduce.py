import contextlib
import copy
import io
import shutil
from dataclasses import replace
from xml.etree import ElementTree

import pandas as pd
import pytest

from fairstream_eval.cli import main, reproduce
from fairstream_eval.harness import probing
from fairstream_eval.scenario import load_scenario, parse_scenario
from fairstream_eval.tables.trace_files import is_trace_file
from tests.report.outcomes import switch


def shortened(name, rows=30):
    declaration = copy.deepcopy(dict(load_scenario(name).declaration))
    for phase in declaration["timeline"]:
        phase["rows"] = rows
    return parse_scenario(declaration, name=name)


def shorten(patch):
    patch.setattr(reproduce, "load_scenario", shortened)
    patch.setattr(reproduce, "LEADERBOARD", replace(reproduce.LEADERBOARD, warmup=20))
    patch.setattr(probing, "EFFORTS", [probing.Effort(4, 16, 1_000)] * 3)
    patch.setattr(probing, "_LEAST_PER_PHASE", 1)


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    """The real command and learners, on streams of 120 rows."""
    folder = tmp_path_factory.mktemp("reproduction")
    with pytest.MonkeyPatch.context() as patch, contextlib.redirect_stdout(io.StringIO()) as out:
        shorten(patch)
        assert main(["reproduce", str(folder), "--seeds", "2"]) == 0
    return folder, out.getvalue()


def test_it_writes_the_tables_and_figures(finished):
    folder, printed = finished
    scores = pd.read_csv(folder / "table1.csv").set_index(["scenario", "metric", "segmentation"])
    values = (
        100 * scores.sort_index().loc[(reproduce.SWITCH, "demographic_parity", "ideal"), "value"]
    )
    expected = f"{values.mean():.2f} ± {values.std():.2f}"
    assert len(values) == 2
    assert expected in printed
    assert expected in (folder / "tables.md").read_text(encoding="utf-8")
    assert set(pd.read_csv(folder / "leaderboard.csv")["learner"]) == set(reproduce.BUILT_IN)
    assert set(pd.read_csv(folder / "figure1.csv")["learner"]) == {"fabboo-opportunity"}
    for name in ("figure1", "figure2", "leaderboard"):
        assert ElementTree.parse(folder / f"{name}.svg").getroot().tag.endswith("svg")


def test_the_decoding_undoes_a_running_mean():
    values = reproduce.decoded(reproduce.SWITCH, "ideal")
    means = [sum(values[:k]) / k for k in range(1, 5)]
    assert means == pytest.approx(reproduce.PRINTED[reproduce.SWITCH, "ideal"])


def test_a_finding_that_fails_is_reported():
    holds = [row[-1] for row in reproduce.findings(dict.fromkeys(reproduce.STREAMS, switch())).rows]
    # The labels never change, so the detector is blind although the model's bias reverses.
    assert holds == ["yes", "NO", "NO", "NO", "yes"]


def test_the_leaderboard_is_ordered_by_the_judged_score(finished):
    folder, printed = finished
    scores = pd.read_csv(folder / "leaderboard.csv").query("segmentation == 'probed'")
    means = scores[scores["scenario"] == reproduce.SWITCH].groupby("learner")["value"].mean()
    rows = printed[printed.index("probed [95%]") :].splitlines()
    order = [name for row in rows for name in row.split()[:1] if name in means][: len(means)]
    assert means[order].dropna().is_monotonic_increasing
    assert means[order].nunique() > 1


def test_a_second_call_runs_no_learner(finished, tmp_path, monkeypatch, capsys):
    shutil.copytree(finished[0] / "traces", tmp_path / "traces")
    shorten(monkeypatch)

    def traces():  # A trace that is written again is a new file.
        return {path: path.stat().st_ino for path in tmp_path.rglob("*") if is_trace_file(path)}

    before = traces()
    assert main(["reproduce", str(tmp_path), "--seeds", "2"]) == 0
    assert capsys.readouterr().out.replace(str(tmp_path), str(finished[0])) == finished[1]
    assert traces() == before != {}


def test_bad_seeds_are_refused(tmp_path, capsys):
    assert main(["reproduce", str(tmp_path), "--seeds", "0"]) == 2
    assert "seeds must be a whole number" in capsys.readouterr().err
