import csv
import io
import json
import re
import subprocess
import sys
from importlib.metadata import version

import numpy as np
import pandas as pd
import pytest
from river.tree import HoeffdingTreeClassifier

from fairstream_eval import load_scenario, score
from fairstream_eval.cli import main
from fairstream_eval.harness import RunOptions, run_learner
from fairstream_eval.learners import load_learner
from fairstream_eval.scores.scoring import score_trace
from fairstream_eval.tables import read_table, write_table
from fairstream_eval.tables.logs import read_log
from fairstream_eval.tables.trace_files import save_trace

COLUMNS = ["--label", "y", "--prediction", "p", "--group", "s"]


@pytest.fixture(scope="module")
def rows():
    """Predictions `p` favour A and then B, by 0.5. Predictions `fair` are the labels."""
    random, n_rows = np.random.default_rng(0), 4_000
    groups, labels = random.choice(["A", "B"], n_rows), random.integers(2, size=n_rows)
    favoured = (groups == "A") == (np.arange(n_rows) < n_rows // 2)
    days = np.datetime64("2024-01-01") + (np.arange(n_rows) // 100).astype("timedelta64[D]")
    return pd.DataFrame(
        {"s": groups, "y": labels, "p": labels | favoured, "fair": labels, "t": days}
    )


@pytest.fixture
def log(tmp_path, rows):
    write_table(rows, tmp_path / "log.csv")
    return tmp_path / "log.csv"


@pytest.fixture
def command(capsys):
    def command(*arguments):
        status = main(["score", *map(str, arguments)])
        return status, *capsys.readouterr()

    return command


def with_columns(words):
    """These words, and each of the usual columns that they do not name."""
    usual = zip(COLUMNS[::2], COLUMNS[1::2], strict=True)
    return [*words, *(word for pair in usual if pair[0] not in words for word in pair)]


def assert_printed(output, card):
    printed = pd.read_csv(io.StringIO(output), converters=dict.fromkeys(range(2, 6), float))
    pd.testing.assert_frame_equal(printed, card.to_frame(), check_exact=True)


def test_csv_is_the_scorecard_at_full_precision(command, log, rows):
    flags = "--protected B --changepoints 2000 --window 500 --overlap 100 --format csv"
    status, output, errors = command(log, *COLUMNS, *flags.split())
    options = {"protected": "B", "changepoints": [2000], "window": 500, "overlap": 100}
    assert_printed(
        output, score(y_true=rows.y, y_pred=rows.p, sensitive_features=rows.s, **options)
    )
    assert (status, errors) == (0, "")


@pytest.mark.parametrize(
    ("flags", "expected"),
    [
        ("--limit 0.2", 1),
        ("--limit 0.2 --prediction fair", 0),
        ("--limit 0.01 --prediction fair", 1),
        ("--limit 0.2 --metric equal_opportunity", 0),
        ("--limit 0.2 --metric equal_opportunity --limit equal_fpr=0.2", 1),
        ("--limit 0.2 --segmentation full", 1),
        ("--limit 0.9 --limit balanced_accuracy=0.9", 1),
    ],
)
def test_a_limit_decides_the_exit_status(command, log, flags, expected):
    status, output, errors = command(log, *with_columns(flags.split()), "--format", "csv")
    assert status == expected
    assert ("passed" in errors) == (expected == 0)
    assert {len(row) for row in csv.reader(io.StringIO(output))} == {6}


@pytest.mark.parametrize("limit", [[], ["--limit=0.9"]])
def test_csv_sends_the_notes_of_the_other_formats_to_standard_error(command, log, limit):
    flags = ["--prediction=p", "--group=s", *limit]
    assert "accuracy was not judged" in command(log, *flags)[1]
    assert "accuracy was not judged" in command(log, *flags, "--format=csv")[2]


def test_text_shows_the_scorecard_and_dated_segments(command, log):
    status, output, _ = command(log, *COLUMNS, "--time", "t")
    assert status == 0
    assert "adaptive" in output
    assert re.search(r"\(2024-01-01 to 2024-01-2\d\)|\(2024-01-2\d to 2024-02-\d\d\)", output)


def test_every_report_format_is_written(command, log):
    paths = [log.with_name(f"report.{suffix}") for suffix in ("html", "json", "csv", "md", "tex")]
    _, output, _ = command(log, *COLUMNS, "--format=json", *(f"--report={path}" for path in paths))
    assert json.loads(output) == json.loads(paths[1].read_text())
    assert all("adaptive" in path.read_text(encoding="utf-8") for path in paths)


def test_a_saved_trace_needs_no_columns(command, log):
    saved, columns = log.with_name("run.trace"), {"label": "y", "prediction": "p", "group": "s"}
    save_trace(read_log(log, **columns), saved)
    flags = ["--protected=B", "--changepoints=2000", "--format=csv"]
    assert command(saved, *flags) == command(log, *COLUMNS, *flags)
    assert "leave out --label" in command(saved, "--label=y")[2]


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--label z", "unknown column 'z'"),
        ("--changepoints 1;2", "--changepoints takes rows"),
        ("--changepoints 4000", "from 1 to 3,999"),
        ("--limit 10%", "a limit is a fraction"),
        ("--limit 0.1 --limit 0.2", "contradicts an earlier one"),
        ("--window fortnight", "give rows, or a period"),
        ("--limit 10", "must be a fraction"),
        ("--metric equal_oportunity", "Did you mean 'equal_opportunity'"),
        ("--segmentation ideal", "needs the true changepoints"),
        ("--time-format unix", "needs a time column"),
        ("--report {log}.pdf", "must end in one of"),
        ("--report {log}", "would overwrite the log"),
    ],
)
def test_bad_input_gets_one_message_and_status_2(command, log, flags, message):
    status, output, errors = command(log, *with_columns([f.format(log=log) for f in flags.split()]))
    assert (status, output, errors.count("\n")) == (2, "", 1)
    assert message in errors


def test_columns_must_be_named(command, log):
    assert "--prediction, --group" in command(log, "--label", "y")[2]


@pytest.mark.parametrize("suffix", [".csv", ".parquet"])
def test_a_piped_log_needs_no_pandas_and_leaves_no_file(tmp_path, rows, monkeypatch, suffix):
    write_table(rows, tmp_path / f"log{suffix}")
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    monkeypatch.chdir(tmp_path)
    program = (
        "import sys; from fairstream_eval.cli import main;"
        "assert main() == 0; assert 'pandas' not in sys.modules"
    )
    arguments = [sys.executable, "-c", program, "score", "-", *COLUMNS, "--group=y", "--time=t"]
    piped = (tmp_path / f"log{suffix}").read_bytes()
    done = subprocess.run(arguments, input=piped, capture_output=True)
    assert (done.returncode, done.stderr) == (0, b"")
    assert [path.name for path in tmp_path.iterdir()] == [f"log{suffix}"]


@pytest.mark.parametrize("suffix", [".csv", ".parquet", ".arff"])
def test_a_stream_run_elsewhere_gives_the_harness_scores(command, capsys, tmp_path, suffix):
    scenario, path = load_scenario("group-switch"), tmp_path / f"stream{suffix}"
    schema = scenario.schema
    main(["generate", "group-switch", "--output", str(path)])
    flags = capsys.readouterr().out.partition("fairstream score LOG")[2].split()

    def tree():
        return HoeffdingTreeClassifier(nominal_attributes=list(schema.nominal))

    stream, model, predictions = read_table(path), tree(), []
    for x in stream.to_dict("records"):
        y = int(x.pop(schema.target)) == 1
        predictions.append(model.predict_one(x))
        model.learn_one(x, y)
    write_table(stream.assign(prediction=predictions), path)

    _, output, _ = command(path, *flags, "--format=csv")
    assert_printed(
        output, score_trace(run_learner(load_learner(tree), scenario, 0, RunOptions(probe=False)))
    )


def test_a_thousands_mark_does_not_pass_for_two_change_points(command, log):
    assert "Write 1500 for one" in command(log, *COLUMNS, "--changepoints=1,500")[2]
    for two in ("1,500,", "100,200", "50,500"):
        assert command(log, *COLUMNS, f"--changepoints={two}")[0] == 0


def test_the_version_can_be_asked_for(capsys):
    assert main(["--version"]) == 0
    assert capsys.readouterr().out == f"fairstream {version('fairstream-eval')}\n"


def test_the_flags_name_the_comparison(tmp_path, capsys):
    """Each site favours another group by 0.4, which the pooled rates do not show."""
    rows = ["east,a,1,700", "east,a,0,300", "east,b,1,300", "east,b,0,700"]
    rows += ["west,a,1,300", "west,a,0,700", "west,b,1,700", "west,b,0,300"]
    (path := tmp_path / "log.csv").write_text("\n".join(["site,g,p,n", *rows]))
    command = (
        f"score {path.as_posix()} --group g --prediction p --count n --limit 0.1 --judged full"
    )
    assert main(command.split()) == 0
    assert main([*command.split(), "--within", "site", "--reference", "b"]) == 1
    assert re.search(r"demographic parity is 0\.400 .* against b", capsys.readouterr().out)
    assert main([*command.split(), "--subgroups", "site,n"]) == 1
    assert "where site is" in capsys.readouterr().out


def test_a_saved_trace_takes_a_reference(tmp_path, capsys):
    (tmp_path / "log.csv").write_text("g,p\n" + "a,1\nb,0\nc,0\n" * 100)
    trace = read_log(tmp_path / "log.csv", group="g", prediction="p")
    save_trace(trace, path := str(tmp_path / "log.trace"))
    assert main(["score", path, "--protected=b", "--reference=c", "--limit=0.2"]) == 0
    assert main(["score", path, "--protected=b", "--reference=a", "--limit=0.2"]) == 1
    assert main(["score", path, "--within=month"]) == 2
    assert "leave out --within" in capsys.readouterr().err
