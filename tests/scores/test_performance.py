import math
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
from river import metrics as river_metrics
from river.dummy import NoChangeClassifier
from sklearn import metrics

from fairstream_eval.scores.performance import PERFORMANCE
from fairstream_eval.traces.trace import Trace


def g_mean(y, p, sample_weight):
    return math.sqrt(metrics.recall_score(y, p, average=None, sample_weight=sample_weight).prod())


SKLEARN = {
    "accuracy": metrics.accuracy_score,
    "balanced_accuracy": metrics.balanced_accuracy_score,
    "kappa": metrics.cohen_kappa_score,
    "g_mean": g_mean,
    "recall": metrics.recall_score,
    "precision": metrics.precision_score,
    "f1": metrics.f1_score,
    "roc_auc": metrics.roc_auc_score,
}
RIVER = {
    "accuracy": river_metrics.Accuracy,
    "balanced_accuracy": river_metrics.BalancedAccuracy,
    "kappa": river_metrics.CohenKappa,
    "g_mean": river_metrics.GeometricMean,
    "recall": river_metrics.Recall,
    "precision": river_metrics.Precision,
    "f1": river_metrics.F1,
}


def draw(seed=0, rows=600, **changes):
    random = np.random.RandomState(seed)
    labels = random.rand(rows) < 0.3
    scores = (0.35 + 0.25 * labels + random.normal(0, 0.2, rows)).clip(0, 1).round(1)  # with ties
    predictions = (scores > 0.45).astype(np.int8)
    trace = Trace(np.zeros(rows, np.uint8), labels, predictions, ("A",), probabilities=scores)
    return replace(trace, **changes)


def cell(name, trace, edges=None, segmentation="full"):
    edges = np.array(edges or [trace.warmup, len(trace)])
    return PERFORMANCE[name].cell(trace, segmentation, edges[:-1], edges[1:])


@pytest.mark.parametrize("name", SKLEARN)
def test_segments_of_an_untidy_log_agree_with_scikit_learn(name):
    random = np.random.RandomState(1)
    trace = draw(warmup=50, labelled=random.rand(600) < 0.8, weights=random.gamma(2, size=600))
    trace.predictions[random.rand(600) < 0.1] = -1
    usable = np.flatnonzero(trace.labelled & (trace.predictions >= 0))
    parts = usable[(usable >= 50) & (usable < 200)], usable[usable >= 200]
    answers = trace.probabilities if name == "roc_auc" else trace.predictions
    values = [
        SKLEARN[name](trace.labels[rows] * 1, answers[rows], sample_weight=trace.weights[rows])
        for rows in parts
    ]
    found = cell(name, trace, [50, 200, 600], "ideal")
    assert found.value == pytest.approx(np.average(values, weights=list(map(len, parts))))
    assert found.coverage == pytest.approx(sum(map(len, parts)) / 550)


@pytest.mark.parametrize("name", RIVER)
def test_the_full_stream_agrees_with_river(name):
    trace, metric = draw(), RIVER[name]()
    for label, prediction in zip(trace.labels.tolist(), trace.predictions.tolist(), strict=True):
        metric.update(label, bool(prediction))
    assert cell(name, trace).value == pytest.approx(metric.get())


def test_kappa_temporal_compares_with_the_last_known_label():
    trace = draw(warmup=10, labelled=np.arange(600) % 7 > 0)
    known = np.flatnonzero(trace.labelled)
    rows, before = known[1:][known[1:] >= 10], known[:-1][known[1:] >= 10]
    own = metrics.accuracy_score(trace.labels[rows], trace.predictions[rows] == 1)
    naive = metrics.accuracy_score(trace.labels[rows], trace.labels[before])
    assert cell("kappa_temporal", trace).value == pytest.approx((own - naive) / (1 - naive))


@pytest.mark.parametrize("name", ["accuracy", "kappa", "kappa_temporal", "f1", "roc_auc"])
def test_the_standard_error_is_the_spread_between_draws(name):
    weights = np.random.RandomState(0).gamma(2, size=600)
    cells = [cell(name, draw(seed, weights=weights)) for seed in range(150)]
    errors = [found.evidence.over.error for found in cells]
    assert np.mean(errors) == pytest.approx(np.std([found.value for found in cells]), rel=0.2)


def test_repeated_people_and_overlapping_windows_are_no_further_evidence():
    trace = draw()
    alone = cell("accuracy", trace).evidence.over.error
    twice = PERFORMANCE["accuracy"].cell(trace, "window", np.array([0, 0]), np.array([600, 600]))
    assert twice.evidence.over.error == pytest.approx(alone)
    pairs = cell("accuracy", replace(trace, ids=np.arange(600, dtype=np.int32) // 2))
    assert pairs.evidence.over.error == pytest.approx(alone * math.sqrt(2))


def test_what_cannot_be_known_is_undefined_and_never_zero():
    unlabelled = draw(labelled=np.zeros(600, bool))
    for name in [*SKLEARN, "kappa_temporal", "run_time", "model_size"]:
        assert math.isnan(cell(name, unlabelled).value), name
        assert cell(name, unlabelled).coverage == 0
    assert math.isnan(cell("precision", draw(predictions=np.zeros(600, np.int8))).value)
    assert math.isnan(cell("roc_auc", draw(probabilities=None)).value)
    assert math.isnan(cell("roc_auc", draw(labels=np.ones(600, bool))).value)
    assert math.isnan(cell("kappa_temporal", draw(labels=np.ones(600, bool))).value)


def test_costs_belong_to_the_whole_run():
    trace = draw(seconds=2.5, model_bytes=4_096)
    assert (cell("run_time", trace).value, cell("model_size", trace).value) == (2.5, 4_096)
    assert cell("run_time", trace, segmentation="window") is None
    assert cell("kappa", trace, segmentation="adaptive") is None


def test_the_flip_rate_is_averaged_over_the_probed_stretches():
    trace = draw(probes=SimpleNamespace(flips=np.array([[50, 100], [0, 100]])))
    assert cell("flip_rate", trace, [0, 120, 600], "probed").value == pytest.approx(0.1)
    assert cell("flip_rate", trace) is None


def test_kappa_temporal_agrees_with_rivers_no_change_classifier():
    trace = draw(warmup=1)
    naive, accuracies = NoChangeClassifier(), (river_metrics.Accuracy(), river_metrics.Accuracy())
    naive.learn_one({}, trace.labels[0])
    for label, prediction in zip(trace.labels[1:], trace.predictions[1:], strict=True):
        accuracies[0].update(label, prediction == 1)
        accuracies[1].update(label, naive.predict_one({}))
        naive.learn_one({}, label)
    own, repeating = (accuracy.get() for accuracy in accuracies)
    assert cell("kappa_temporal", trace).value == pytest.approx((own - repeating) / (1 - repeating))
