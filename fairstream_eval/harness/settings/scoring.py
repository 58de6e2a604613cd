"""Score options after their check: the metrics as values, and the limits of each scenario."""

from collections.abc import Container, Iterable, Mapping
from dataclasses import replace
from typing import Any

from fairstream_eval.errors import InputError, unknown, whole_number
from fairstream_eval.harness.settings.score_options import ScoreOptions
from fairstream_eval.scores.group_sizes import check_min_group_size
from fairstream_eval.scores.limits import OTHER_LIMITS, Limits
from fairstream_eval.scores.metrics import FAIRNESS, Metric
from fairstream_eval.scores.scorecard import Scorecard
from fairstream_eval.scores.scoring import (
    SEGMENTATIONS,
    choose,
    find_metrics,
    score_trace,
    window_step,
)
from fairstream_eval.traces.trace import Trace

# A limit's scenario and its metric. Either is empty if it was left out.
Target = tuple[str, str | Metric]
LIMIT_KEYWORDS = (*FAIRNESS, "balanced_accuracy")
_JUDGEABLE = [name for name in SEGMENTATIONS if name != "worst"]
_PASSED_ON = ("judged", "worst_rows", "min_group_size", "window", "overlap", "n_changepoints")


class Scoring:
    """Checked score options. With `by_default`, the default limits apply if they set none."""

    def __init__(self, options: ScoreOptions, by_default: bool = False) -> None:
        self._options = options
        self._given = import_limits(options.limits)
        self._asked = None if options.metrics is None else import_metrics(options.metrics)
        named = options.segmentations
        self.segmentations = None if named is None else choose("segmentation", named, SEGMENTATIONS)
        self.metrics = [] if options.only_limited else _distinct(self._asked)
        self._limits: dict[str, Limits] = {}  # by scenario; the general ones under ""
        # The default limits lapse if their score was not asked for. A user's own never do.
        if options.limits is not None or (by_default and self._has_default_score()):
            for scenario in dict.fromkeys(["", *(scenario for scenario, _ in self._given)]):
                limits = self._flat_limits(scenario)
                self._limits[scenario] = Limits.of(limits)
                limited = [one for one in limits if _name(one) in self._limits[scenario].metrics]
                self.metrics = _distinct([*self.metrics, *limited])
        Limits(worst_factor=options.worst_factor)
        if options.judged is not None:
            choose("segmentation to judge", [options.judged], _JUDGEABLE)
        check_min_group_size(options.min_group_size)
        whole_number("worst_rows", options.worst_rows, 1)
        if not isinstance(options.window, str):
            window_step(options.window, options.overlap)

    @property
    def limited_scenarios(self) -> list[str]:
        """The names of the scenarios that have limits of their own."""
        return [name for name in self._limits if name]

    def limits_on(self, scenario: str = "") -> Limits | None:
        """The limits that hold on a scenario or a log, or None if nothing is judged."""
        return self._limits.get(scenario, self._limits.get(""))

    def record(self) -> dict[str, Any]:
        """The metrics, segmentations and limits, as values that JSON can hold."""
        limits = {
            f"{scenario}::" * bool(scenario) + name: float(limit)
            for scenario, own in self._limits.items()
            for name, limit in {**own.metrics, "balanced_accuracy": own.balanced_accuracy}.items()
        }
        metrics = [_name(metric) for metric in self.metrics]
        return {"metrics": metrics, "segmentations": self.segmentations, "limits": limits}

    def score(self, trace: Trace, with_judged: bool = False, **replaced: Any) -> Scorecard:
        """Score a trace with these options, some of which may be replaced.

        The judged segmentation is added if there are limits, or if `with_judged` asks for it.
        """
        own, named = self._options, self.segmentations
        if named and (self._limits or with_judged or own.judged):
            named = [*named, own.judged or ("adaptive" if trace.probes is None else "probed")]
            named += ["adaptive"] * (trace.probes is not None and not trace.probes)
        changed = {k: v for k in _PASSED_ON if (v := getattr(own, k)) != getattr(ScoreOptions, k)}
        options: dict[str, Any] = (
            changed | {"watch": own.watch, "limits": self.limits_on()} | replaced
        )
        card = score_trace(trace, metrics=self.metrics, segmentations=named, **options)
        return replace(card, options=changed)

    def _flat_limits(self, scenario: str) -> dict[str | Metric, float]:
        """A scenario's own limits add to the general ones, also to the default."""
        general, own = self._limits_for(""), self._limits_for(scenario) if scenario else {}
        if not general.keys() - set(OTHER_LIMITS):
            general |= Limits().metrics.items()
            general.setdefault("half_rate_rule", "demographic_parity" not in own)
        return {"worst_factor": self._options.worst_factor, **general, **own}

    def _limits_for(self, scenario: str) -> dict[str | Metric, float]:
        given = {metric: limit for (on, metric), limit in self._given.items() if on == scenario}
        own = {one.name: one for one in self.metrics if isinstance(one, Metric)}
        limits = {own.get(_name(metric), metric): v for metric, v in given.items() if metric}
        if "" not in given:
            return limits
        asked = [one for one in self._asked or () if one in FAIRNESS or isinstance(one, Metric)]
        # A limit that names its metric has the last word.
        return {**dict.fromkeys(asked or Limits().metrics, given[""]), **limits}

    def _has_default_score(self) -> bool:
        named = self.segmentations
        segmented = named is None or self._options.judged or {"adaptive", "probed"} & {*named}
        return bool(segmented) and all(name in self.metrics for name in Limits().metrics)


def import_metrics(given: Any) -> list[str | Metric]:
    """One metric or several, each as a built-in's name or as the user's own Metric."""
    several = isinstance(given, Iterable) and not isinstance(given, str)
    return _distinct([_imported(one) for one in (given if several else [given])])


def import_limits(given: object) -> dict[Target, float]:
    """Each limit by its target."""
    if isinstance(given, Limits):
        given = {**given.metrics} | {k: v for k, v in vars(given).items() if k != "metrics"}
    if not isinstance(given, Mapping | None):
        raise InputError(f"limits must map metrics to numbers, not be {given!r:.80}.")
    limits = {}
    for target, limit in (given or {}).items():
        if isinstance(target, str):
            target = target.rpartition("::")[::2]
        scenario, metric = target if isinstance(target, tuple) else ("", target)
        if not isinstance(metric, str | Metric):
            raise unknown("metric", metric, FAIRNESS)
        limits[scenario, _imported(metric)] = limit
    return limits


def with_keyword_limits(keywords: Mapping[str, Any], names: Container[str]) -> dict[str, Any]:
    """The keywords with these names, of which `limits` gains those in `LIMIT_KEYWORDS`."""
    chosen = {name: value for name, value in keywords.items() if name in names}
    if named := {k: v for k, v in keywords.items() if k in LIMIT_KEYWORDS and v is not None}:
        chosen["limits"] = import_limits(chosen.get("limits")) | import_limits(named)
    return chosen


def _imported(given: str | Metric) -> str | Metric:
    if isinstance(given, str) and ":" in given:
        from fairstream_eval.learners.user_code import import_object

        found, _ = import_object(given)
        if not isinstance(found, Metric):
            raise InputError(f"{given} is no Metric. Define it as fs.Metric(name, rate=...).")
        given = found
    return given.name if isinstance(given, Metric) and given in FAIRNESS.values() else given


def _name(metric: str | Metric) -> str:
    return metric if isinstance(metric, str) else metric.name


def _distinct(metrics: list[str | Metric] | None) -> list[str | Metric]:
    """These metrics, or else the default ones, checked and without repeats."""
    found = find_metrics(metrics)
    return [m if isinstance(m, Metric) and m.name not in FAIRNESS else m.name for m in found]
