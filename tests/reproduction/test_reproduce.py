import contextlib
import copy
import io
import shutil
from xml.etree import ElementTree

import pandas as pd
import pytest

from fairstream_eval import reproduction
from fairstream_eval.cli import main
from fairstream_eval.reproduction import paper, traces
from fairstream_eval.scenario import load_scenario, parse_scenario


def shortened(name, rows=30):
    declaration = copy.deepcopy(dict(load_scenario(name).declaration))
    for phase in declaration["timeline"]:
        phase["rows"] = rows
    return parse_scenario(declaration, name=name)


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    """The real command and learners, on streams of 120 rows."""
    folder = tmp_path_factory.mktemp("reproduction")
    with pytest.MonkeyPatch.context() as patch, contextlib.redirect_stdout(io.StringIO()) as out:
        patch.setattr(reproduction, "load_scenario", shortened)
        patch.setattr(reproduction, "LEADERBOARD_WARMUP", 20)
        assert main(["reproduce", str(folder), "--seeds", "2"]) == 0
    return folder, out.getvalue()


def test_it_writes_the_tables_and_figures(finished):
    folder, printed = finished
    scores = pd.read_csv(folder / "table1.csv").set_index(["scenario", "metric", "segmentation"])
    values = 100 * scores.sort_index().loc[(paper.SWITCH, "demographic_parity", "ideal"), "value"]
    expected = f"{values.mean():.2f} ± {values.std():.2f}"
    assert len(values) == 2
    assert expected in printed
    assert expected in (folder / "tables.md").read_text(encoding="utf-8")
    assert set(pd.read_csv(folder / "leaderboard.csv")["learner"]) == set(reproduction.BUILT_IN)
    assert set(pd.read_csv(folder / "figure1.csv")["learner"]) == {"fabboo-opportunity"}
    for name in ("figure1", "figure2", "leaderboard"):
        assert ElementTree.parse(folder / f"{name}.svg").getroot().tag.endswith("svg")
