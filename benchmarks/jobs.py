"""What `speed` times. Each function prepares its input, and returns the call that is timed."""

import subprocess
import sys
import tempfile
from itertools import pairwise
from pathlib import Path

import numpy as np

import fairstream_eval as fs

SCRATCH = tempfile.TemporaryDirectory()
GAPS = ["demographic_parity", "equal_opportunity", "equal_fpr"]
SCENARIOS = {5_000: "student-grade-adjustment", 50_000: "adult-gender-switch"}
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


def command(*words):
    return lambda: subprocess.run(words, cwd=SCRATCH.name, check=True, capture_output=True) and None


def python(*words):
    return command(sys.executable, *words)


def fairstream(*words):
    return python("-m", "fairstream_eval", *words)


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


def fairlearn_intervals(n_rows):
    log = make_log(n_rows)
    segments = np.searchsorted(true_changes(n_rows), np.arange(n_rows), side="right")
    resamples = {"n_boot": 100, "ci_quantiles": [0.025, 0.975], "random_state": 0}
    return lambda: metric_frame(log, control_features=segments, **resamples)


def tree(stream):
    from river.tree import HoeffdingTreeClassifier

    return HoeffdingTreeClassifier(nominal_attributes=list(stream.schema.nominal))


def evaluate(n_rows):
    return lambda: fs.evaluate("hoeffding-tree", SCENARIOS[n_rows], seeds=1).outcomes and None


def bare_loop(n_rows):
    stream = fs.load_scenario(SCENARIOS[n_rows]).generate(0)
    rows = list(stream)

    def run():
        model = tree(stream)
        for x, y in rows:
            model.predict_one(x)
            model.learn_one(x, y)

    return run


def protocol(seeds, n_jobs=None):
    return lambda: (
        fs.evaluate("hoeffding-tree", "paper", seeds=seeds, n_jobs=n_jobs).outcomes and None
    )


def protocol_on_one_core(seeds):
    return protocol(seeds, n_jobs=1)


def glued_protocol(seeds):
    """river's evaluation loop, ruptures, and fairlearn for full, window, detected and ideal."""
    import ruptures
    from river import evaluate, metrics

    from fairstream_eval.scenario import resolve_scenarios

    def run_once(stream):
        steps = evaluate.iter_progressive_val_score(
            stream, tree(stream), metrics.BalancedAccuracy(), step=1, yield_predictions=True
        )
        predictions = np.array([bool(step["Prediction"]) for step in steps])
        log = {"y_true": stream.labels, "y_pred": predictions, "sensitive_features": stream.groups}
        signal = np.column_stack([stream.group_codes, stream.labels]).astype(float)
        detector = ruptures.KernelCPD("rbf", params={"gamma": 1}).fit(signal)
        detector.predict(19)  # the slope heuristic needs every count; choosing one is left out
        detected = detector.predict(len(stream.changepoints))[:-1]
        for cuts in ([], range(1000, len(stream), 1000), detected, stream.changepoints):
            lengths = [stop - start for start, stop in pairwise([0, *cuts, len(stream)])]
            metric_frame(log, control_features=np.repeat(range(len(lengths)), lengths))

    scenarios = resolve_scenarios("paper")
    return lambda: [run_once(s.generate(seed)) for s in scenarios for seed in range(seeds)] and None


def log_file(n_rows):
    """Written by another process, so that its memory is not counted."""
    path = Path(SCRATCH.name, "log.csv")
    write = f"pd.DataFrame(jobs.make_log({n_rows})).to_csv({str(path)!r}, index=False)"
    subprocess.run(
        [sys.executable, "-c", f"import pandas as pd; from benchmarks import jobs; {write}"],
        check=True,
    )
    return path.name


def score_command(n_rows):
    return fairstream("score", log_file(n_rows), *LOG_COLUMNS)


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


def default_run(_):
    return python("-m", "pytest", "--fairstream-only", "--fairstream-learner=adaptive-parity")


def long_scenario(n_rows):
    declaration = fs.load_scenario("adult-gender-switch").declaration
    phases = [
        phase | {"rows": phase["rows"] * n_rows // 50_000} for phase in declaration["timeline"]
    ]
    return fs.parse_scenario(declaration | {"timeline": phases})


def generate(n_rows):
    scenario = long_scenario(n_rows)
    return lambda: sum(1 for _ in scenario.generate(0)) and None


def long_run(n_rows, learner="hoeffding-tree"):
    scenario = long_scenario(n_rows)
    return lambda: fs.evaluate(learner, scenario, seeds=1).outcomes and None


def fabboo(n_rows):
    return long_run(n_rows, "fabboo")


def running_score(n_rows):
    rows = list(zip(*(column.tolist() for column in make_log(n_rows).values()), strict=True))

    def run():
        running = fs.RunningScore()
        for row in rows:
            running.update(*row)
        running.get()

    return run


def html_report(seeds):
    result = fs.evaluate("adaptive-parity", "default", seeds=seeds, n_jobs=1)
    return lambda: result.report(Path(SCRATCH.name, "report.html"))


def metric_check(_):
    from fairlearn.metrics import demographic_parity_difference

    from fairstream_eval.conformance import check_metric

    return lambda: check_metric(demographic_parity_difference, notion=GAPS[0]).failures and None


def learner_check(_):
    from fairstream_eval.conformance import check_learner

    return lambda: check_learner("hoeffding-tree").failures and None


def hunt(_):
    words = [
        sys.executable,
        "-m",
        "fairstream_eval",
        "hunt",
        "fabboo",
        "--output=found.toml",
        "--force",
    ]
    return lambda: (
        f"exit status {subprocess.run(words, cwd=SCRATCH.name, capture_output=True).returncode}"
    )


def start_up(name):
    return fairstream(name, "--help")
