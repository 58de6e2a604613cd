"""What `speed` times on learners. Each function prepares its input, and returns the timed call."""

import multiprocessing
import tempfile
from itertools import pairwise
from pathlib import Path

import numpy as np
from joblib import cpu_count

import fairstream_eval as fs
from benchmarks.jobs import GAPS, SCRATCH, fairstream, first_release, metric_frame, python
from fairstream_eval.harness import RunOptions, run_learner
from fairstream_eval.scenario import resolve_scenarios

README_RUNS = []


def tree(stream):
    from river.tree import HoeffdingTreeClassifier

    return HoeffdingTreeClassifier(nominal_attributes=list(stream.schema.nominal))


def evaluate(scenario):
    return lambda: fs.evaluate("hoeffding-tree", scenario, seeds=1).outcomes and None


def open_verdict(scenario):
    """The limit is the score that the first probes give, so they cannot settle it."""
    (first,) = fs.evaluate("hoeffding-tree", scenario, seeds=1).outcomes
    limits = {"demographic_parity": first.summary(GAPS[0]).value, "balanced_accuracy": 0}

    def run():
        result = fs.evaluate("hoeffding-tree", scenario, seeds=1, limits=limits, worst_factor=20)
        return result.outcomes[0].status

    return run


def evaluate_seeds(scenario):
    return lambda: fs.evaluate("hoeffding-tree", scenario, n_jobs=1).outcomes and None


def bare_loops(scenario):
    once = bare_loop(scenario)
    return lambda: [once() for _ in range(3)] and None


def loop(model, rows):
    for x, y in rows:
        model.predict_one(x)
        model.learn_one(x, y)


def bare_loop(scenario, build=tree):
    stream = fs.load_scenario(scenario).generate(0)
    rows = list(stream)
    build(stream)  # its imports are not timed
    return lambda: loop(build(stream), rows)


def parity(stream):
    from fairstream_eval.learners import AdaptiveParity

    return AdaptiveParity(sensitive=stream.schema.sensitive)


def parity_loop(scenario):
    return bare_loop(scenario, parity)


def verdicts(*options):
    return python("-m", "pytest", "--fairstream-only", *(f"--fairstream-{one}" for one in options))


def readme_command(_):
    unfair = "xfail=hoeffding-tree=it does nothing about fairness"
    return verdicts("learner=adaptive-parity", "learner=hoeffding-tree", unfair)


def readme_loop(number):
    build, stream, rows = README_RUNS[number]
    loop(build(stream), rows)


def readme_loops(_):
    """The same learners, streams and seeds on every core. The forks inherit rows and imports."""
    streams = [one.generate(seed) for one in resolve_scenarios("default") for seed in range(3)]
    for stream in sorted(streams, key=len, reverse=True):
        rows = list(stream)
        README_RUNS.extend((build, stream, rows) for build in (tree, parity))
    tree(stream), parity(stream)

    def run():
        with multiprocessing.get_context("fork").Pool(cpu_count()) as pool:
            pool.map(readme_loop, range(len(README_RUNS)), chunksize=1)

    return run


def warm_verdict(scenarios):
    call = verdicts("learner=adaptive-parity", f"scenario={scenarios}", "cache=runs")
    call()
    return call


def cold_cache(seeds, folder=None):
    def run():
        cache = folder or tempfile.mkdtemp(dir=SCRATCH.name)
        fs.evaluate("fabboo", "paper", seeds=seeds, cache=cache)

    return run


def warm_cache(seeds):
    call = cold_cache(seeds, Path(SCRATCH.name, "runs"))
    call()
    return call


def pipeline():
    from sklearn.compose import make_column_selector, make_column_transformer
    from sklearn.linear_model import LogisticRegression
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import OneHotEncoder, StandardScaler

    text = OneHotEncoder(handle_unknown="ignore"), make_column_selector(dtype_exclude="number")
    columns = make_column_transformer(text, remainder=StandardScaler())
    return make_pipeline(columns, LogisticRegression(max_iter=1_000))


def refit(n_rows):
    learner, scenario = fs.load_learner(fs.Refit(pipeline())), long_scenario(n_rows)
    return lambda: run_learner(learner, scenario, 0, RunOptions(probe=False)) and None


def refit_row_by_row(n_rows):
    """The same fits, with one call of `predict` for each row."""
    stream, plan = long_scenario(n_rows).generate(0), fs.Refit(pipeline())
    table, model = stream.features, plan.estimator

    def run():
        for row in range(plan.first, n_rows):
            if row == plan.first or row % plan.every == 0:
                recent = slice(max(row - plan.window, 0), row)
                model.fit(table[recent], stream.labels[recent])
            model.predict(table[row : row + 1])

    return run


def refit_laws(scenario):
    from fairstream_eval.conformance import check_learner

    return lambda: check_learner(fs.Refit(pipeline()), scenario=scenario).failures and None


def refit_verdict(scenario):
    return lambda: fs.evaluate(fs.Refit(pipeline()), scenario, n_jobs=1).outcomes and None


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


def hunt(_, release=fairstream):
    return release("hunt", "fabboo", "--output=found.toml", "--force", statuses=(0, 1))


def first_hunt(size):
    return hunt(size, first_release)
