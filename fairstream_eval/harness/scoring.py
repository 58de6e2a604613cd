"""Score options after their check: the metrics as values, and the limits of each scenario."""

import inspect
from collections.abc import Iterable, Mapping
from typing import Any

from fairstream_eval.errors import InputError, unknown, whole_number
from fairstream_eval.harness.options import declared
from fairstream_eval.harness.score_options import ScoreOptions
from fairstream_eval.scores.metrics import FAIRNESS, Metric
from fairstream_eval.scores.performance import PERFORMANCE
from fairstream_eval.scores.scorecard import Scorecard
from fairstream_eval.scores.scoring import METRICS, SEGMENTATIONS, choose, score_trace
from fairstream_eval.scores.segmentation.windows import window_step
from fairstream_eval.scores.verdict import Limits
from fairstream_eval.traces.trace import Trace

FLOOR = "balanced_accuracy"
_JUDGED = ("adaptive", "probed")


class Scoring:
    """`judging` says whether the default limits apply where the options set none."""

    def __init__(self, options: ScoreOptions, judging: bool = False, probe: bool | None = False):
        self._options = options
        asked = None if options.metrics is None else find_metrics(options.metrics)
        self._limits = _limits_by_scenario(options.limits, asked)
        self.metrics: list[Any] = list(METRICS) if asked is None else asked
        self.segmentations = options.segmentations and choose(
            "segmentation", options.segmentations, SEGMENTATIONS
        )
        # The default limits lapse if their score was not asked for. A user's own never do.
        self.judging = options.limits is not None or (judging and self._has_default_score())
        if self.judging:
            limited = [name for on in self._limits for name in self._checked_limits(on).metrics]
            own = [one for limits in self._limits.values() for one in limits if one != FLOOR]
            self.metrics = _distinct([*self.metrics, *own, *limited])
        if self.segmentations:
            needed = ["adaptive"] * self.judging + ["probed"] * bool(probe)
            self.segmentations = list(dict.fromkeys([*self.segmentations, *needed]))
        if not isinstance(options.window, str):
            window_step(options.window, options.overlap)
        whole_number("worst_rows", options.worst_rows, 1)

    @property
    def limited_scenarios(self) -> list[str]:
        """The names of the scenarios that have limits of their own."""
        return [name for name in self._limits if name]

    def limits_on(self, scenario: str = "") -> Limits | None:
        """The limits that hold on a scenario or a log, or None if nothing is judged."""
        return self._checked_limits(scenario) if self.judging else None

    def needs(self) -> dict[str, bool]:
        """The run options that these scores call for."""
        needs = {
            "keep_probabilities": "roc_auc" in self.metrics,
            "measure_flips": "flip_rate" in self.metrics,
            "probe": "probed" in (self.segmentations or ()),
        }
        return {name: True for name, needed in needs.items() if needed}

    def record(self) -> dict[str, Any]:
        """The metrics, segmentations and limits, as values that JSON can hold."""
        limits = {
            f"{scenario}::" * bool(scenario) + _name(metric): float(limit)
            for scenario, own in self._limits.items()
            for metric, limit in own.items()
        }
        metrics = [_name(metric) for metric in self.metrics]
        return {"metrics": metrics, "segmentations": self.segmentations, "limits": limits}

    def score(self, trace: Trace, **replaced: Any) -> Scorecard:
        """Score a trace with these options, some of which may be replaced."""
        options = {name: getattr(self._options, name) for name in declared(ScoreOptions)}
        options |= {"metrics": self.metrics, "segmentations": self.segmentations, **replaced}
        taken = inspect.signature(score_trace).parameters
        return score_trace(trace, **{k: v for k, v in options.items() if k in taken})

    def _checked_limits(self, scenario: str) -> Limits:
        """A scenario's own limits add to the general ones, also to the default."""
        general = self._limits[""]
        own = self._limits.get(scenario, {})
        return Limits.of({**Limits.of(general).metrics, **general, **own})

    def _has_default_score(self) -> bool:
        segmented = not self.segmentations or any(name in self.segmentations for name in _JUDGED)
        return segmented and all(name in self.metrics for name in Limits().metrics)


def find_limits(given: object) -> dict[tuple[str, Any], float]:
    """Each limit by its scenario and its metric, either of which is empty if it was left out."""
    if not isinstance(given, Mapping | None):
        raise InputError(f"limits must map metrics to numbers, not be {given!r}.")
    limits = {}
    for target, limit in (given or {}).items():
        if isinstance(target, str):
            target = target.rpartition("::")[::2]
        scenario, metric = target if isinstance(target, tuple) else ("", target)
        limits[scenario, metric and _metric(metric)] = limit
    return limits


def _metric(given: object) -> Any:
    """A built-in metric's name, or the user's own Metric."""
    if isinstance(given, str) and ":" in given:
        from fairstream_eval.learners.importing import import_object

        found, _ = import_object(given)
        if not isinstance(found, Metric):
            raise InputError(f"{given} is no Metric. Define it as fs.Metric(name, rate=...).")
        given = found
    if isinstance(given, Metric):
        return given.name if FAIRNESS.get(given.name) == given else given
    if not isinstance(given, str) or given not in (*FAIRNESS, *PERFORMANCE):
        raise unknown("metric", given, (*FAIRNESS, *PERFORMANCE))
    return given


def find_metrics(given: Any) -> list[Any]:
    """One metric or several, each as a built-in's name or as the user's own Metric."""
    several = isinstance(given, Iterable) and not isinstance(given, str)
    if not (metrics := _distinct(_metric(one) for one in (given if several else [given]))):
        raise InputError("choose at least one metric.")
    return metrics


def _name(metric: str | Metric) -> str:
    return metric if isinstance(metric, str) else metric.name


def _distinct(metrics: Iterable[Any]) -> list[Any]:
    return list({_name(metric): metric for metric in metrics}.values())


def _limits_by_scenario(given: object, asked: list[Any] | None) -> dict[str, dict[Any, float]]:
    """The general limits stand under the empty name."""
    fairness = [one for one in asked or () if one not in PERFORMANCE]
    limits: dict[str, dict[Any, float]] = {"": {}}
    for (scenario, metric), limit in find_limits(given).items():
        on_scenario = limits.setdefault(scenario, {})
        if metric:
            on_scenario[metric] = limit
        else:  # a limit that names its metric has the last word
            for one in fairness or Limits().metrics:
                on_scenario.setdefault(one, limit)
    return limits
