"""What `speed` times on logs. Each function prepares its input, and returns the timed call."""

import importlib
import io
import os
import subprocess
import sys
import tempfile
import zipfile
from pathlib import Path

import numpy as np

import fairstream_eval as fs

SCRATCH = tempfile.TemporaryDirectory()
GAPS = ["demographic_parity", "equal_opportunity", "equal_fpr"]
FIRST_RELEASE = "d941d8e"  # the commit of version 0.1.0
LOG_COLUMNS = ["--label=y_true", "--prediction=y_pred", "--group=sensitive_features"]


def true_changes(n_rows):
    """Three changes, and in long streams also a burst of 0.2% of the rows."""
    burst = [0.8713, 0.8733] if n_rows >= 1_000_000 else []
    return [int(n_rows * at) for at in (0.2137, 0.4711, 0.7019, *burst)]


def make_log(n_rows):
    rng = np.random.default_rng(n_rows)
    phase = np.searchsorted(true_changes(n_rows), np.arange(n_rows), side="right").astype(np.uint8)
    minority = rng.random(n_rows, np.float32) < 0.33
    rate = np.where(minority, np.float32(0.11), np.float32(0.30))
    rate[phase == 4] = 0.95
    labels = rng.random(n_rows, np.float32) < rate
    predictions = labels ^ (rng.random(n_rows, np.float32) < 0.15)
    groups = minority ^ np.array([0, 1, 0, 1, 1, 1], bool)[phase]
    columns = {"y_true": labels, "y_pred": predictions, "sensitive_features": groups}
    return {name: column.astype(np.int8) for name, column in columns.items()}


def make_signal(n_rows):
    log = make_log(n_rows)
    return np.column_stack([log["sensitive_features"], log["y_true"]]).astype(float)


def python(*words, statuses=(0,), **variables):
    def run():
        command, env = [sys.executable, *words], os.environ | variables
        done = subprocess.run(command, cwd=SCRATCH.name, env=env, capture_output=True, text=True)
        if done.returncode not in statuses:
            raise RuntimeError(done.stdout + done.stderr)

    return run


def fairstream(*words, **options):
    return python("-m", "fairstream_eval", *words, **options)


def unpack_first_release():
    folder = Path(SCRATCH.name, "first-release")
    archive = subprocess.check_output(["git", "archive", "--format=zip", FIRST_RELEASE])
    zipfile.ZipFile(io.BytesIO(archive)).extractall(folder)
    return str(folder)


def first_release(*words, **options):
    return fairstream(*words, PYTHONPATH=unpack_first_release(), **options)


def detector(n_rows):
    signal = make_signal(n_rows)
    return lambda: fs.detect_changepoints(signal)


def weak_drift_detector(_):
    stream = fs.load_scenario("adult-debiasing").generate(1)
    signal = np.column_stack([stream.group_codes, stream.labels])
    return lambda: fs.detect_changepoints(signal)


def ruptures_detector(n_rows):
    import ruptures

    signal = make_signal(n_rows)
    return lambda: ruptures.KernelCPD("rbf", params={"gamma": 1}).fit(signal).predict(19) and None


def changeforest_detector(n_rows):
    from changeforest import Control, changeforest

    signal = make_signal(n_rows)
    # By default no segment may be shorter than 1% of the rows, which would rule out the burst.
    control = Control(minimal_relative_segment_length=0.001)
    return lambda: changeforest(signal, "change_in_mean", "bs", control).split_points()


def windows(n_rows):
    log = make_log(n_rows)
    return lambda: fs.score(**log, segmentations=["window"]).records() and None


def metric_frame(log, **options):
    from fairlearn import metrics

    rates = [metrics.selection_rate, metrics.true_positive_rate, metrics.false_positive_rate]
    frame = metrics.MetricFrame(metrics=dict(zip(GAPS, rates, strict=True)), **log, **options)
    frame.difference(), frame.ratio()


def fairlearn_windows(n_rows):
    log = make_log(n_rows)
    return lambda: metric_frame(log, control_features=np.arange(n_rows) // 1000)


def scorecard(n_rows):
    log = make_log(n_rows)
    return lambda: fs.score(**log, changepoints=true_changes(n_rows)).records() and None


def first_scorecard(n_rows):
    """The package loads its parts on use, so this process can still take the other release's."""
    sys.path.insert(0, unpack_first_release())
    importlib.reload(fs)
    return scorecard(n_rows)


def many_groups(n_groups):
    log = make_log(100_000)
    log["sensitive_features"] = np.random.default_rng(0).integers(n_groups, size=100_000)
    return lambda: fs.score(**log).records() and None


def few_groups(n_groups):
    return many_groups(n_groups // 10)


def fairlearn_intervals(n_rows):
    log = make_log(n_rows)
    segments = np.searchsorted(true_changes(n_rows), np.arange(n_rows), side="right")
    resamples = {"n_boot": 100, "ci_quantiles": [0.025, 0.975], "random_state": 0}
    return lambda: metric_frame(log, control_features=segments, **resamples)


def write_log(path, n_rows, with_ids):
    import pandas as pd

    log = pd.DataFrame(make_log(n_rows))
    if with_ids:  # a person comes back once, on average
        log["person"] = np.random.default_rng(0).integers(n_rows // 2, size=n_rows)
    if path.endswith(".jsonl"):
        log.to_json(path, orient="records", lines=True)
    else:
        log.to_csv(path, index=False)


def log_file(n_rows, name="log.csv", with_ids=False):
    """Written by another process, so that its memory is not counted."""
    arguments = str(Path(SCRATCH.name, name)), n_rows, with_ids
    code = f"from benchmarks.jobs import write_log; write_log{arguments!r}"
    subprocess.run([sys.executable, "-c", code], check=True)
    return name


def score_with_ids(n_rows):
    return fairstream("score", log_file(n_rows, with_ids=True), *LOG_COLUMNS, "--id=person")


def score_without_ids(n_rows):
    return fairstream("score", log_file(n_rows, with_ids=True), *LOG_COLUMNS)


def score_json(n_rows):
    return fairstream("score", log_file(n_rows, "log.jsonl"), *LOG_COLUMNS)


def first_score_json(n_rows):
    return first_release("score", log_file(n_rows, "log.jsonl"), *LOG_COLUMNS)


def score_command(n_rows):
    return fairstream("score", log_file(n_rows), *LOG_COLUMNS)


def first_score_command(n_rows):
    return first_release("score", log_file(n_rows), *LOG_COLUMNS)


def pandas_read(n_rows):
    return python("-c", f"import pandas; pandas.read_csv({log_file(n_rows)!r})")


def duckdb_read(n_rows):
    return python(
        "-c", f"import duckdb; duckdb.sql('create table t as from \"{log_file(n_rows)}\"')"
    )


def pytest_with_plugin_off(_, *options):
    Path(SCRATCH.name, "test_one.py").write_text("def test_one(): pass")
    return python("-m", "pytest", "-q", *options)


def pytest_without_plugin(size):
    return pytest_with_plugin_off(size, "-p", "no:fairstream_eval.plugin")


def running_score(n_rows):
    rows = list(zip(*(column.tolist() for column in make_log(n_rows).values()), strict=True))

    def run():
        running = fs.RunningScore()
        for row in rows:
            running.update(*row)
        running.get()

    return run


def start_up(name):
    return fairstream(name, "--help")
