"""Recorded scores, and whether today's are worse or different."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean
from typing import Any

from fairstream_eval.comparison.baseline_file import Entry, read_entries, update_entries
from fairstream_eval.comparison.regression import DIGITS, Change, differences, regressions
from fairstream_eval.comparison.versions import library_versions
from fairstream_eval.errors import InputError
from fairstream_eval.harness.plan import Plan
from fairstream_eval.harness.results import Outcome
from fairstream_eval.harness.settings import Settings
from fairstream_eval.scores.metrics import FAIRNESS, Metric
from fairstream_eval.scores.performance import PERFORMANCE
from fairstream_eval.scores.scorecard import Cell, Scorecard

MODES = ("worse", "exact")
TOLERANCE = 0.01
_ANSWERED = "predicted share"
_COSTS = ("run_time", "model_size")  # they differ between machines
# Format 1 holds `adaptive` and `probed` from other estimators, and `window` sees inside a phase.
_ESTIMATED, _PLAIN = ("adaptive", "probed"), ("ideal", "window")
_ERRORS_IN_A_PROOF = 4  # about what the allowance for searching all stretches comes to
_RECORD = "Record it with --fairstream-update."


@dataclass(frozen=True)
class Baseline:
    """A baseline file, and the rule by which today's scores are held against it."""

    path: Path
    mode: str = MODES[0]
    tolerance: float = TOLERANCE

    def __post_init__(self) -> None:
        if isinstance(self.tolerance, str) or not 0 <= self.tolerance < 1:
            raise InputError(
                f"the tolerance must be a fraction such as 0.01, not {self.tolerance!r}."
            )

    def read(self, missing_ok: bool = False) -> dict[tuple[str, str], Entry]:
        """The entries, by the names of their learner and scenario."""
        entries = read_entries(self.path)
        if not (entries or missing_ok or self.path.exists()):
            raise InputError(f"the baseline {self.path} does not exist. {_RECORD}")
        return entries

    def recorded(self, plan: Plan) -> Entry:
        """The plan's entry, if it was recorded on the same streams and under the same settings."""
        learner, scenario = plan.learner.name, plan.scenario.name
        entry = self.read().get((learner, scenario))
        if entry is None:
            raise InputError(f"{self.path} has no entry for {learner} on {scenario}. {_RECORD}")
        again = "so the scores cannot be compared. Record them again with --fairstream-update."
        if entry.scenario != plan.scenario.fingerprint:
            raise InputError(f"the scenario {scenario} has changed since the baseline, {again}")
        # An option that is newer than the entry had its default. Format 1 is compared unprobed.
        unknown = {"probe": plan.settings.probe} if entry.errors is None else {}
        settings = Settings().score_record() | unknown | entry.settings
        if changes := _changes(settings, _settings(plan)):
            raise InputError(f"the settings have changed since the baseline ({changes}), {again}")
        if not set(entry.seeds) & set(plan.settings.first_seeds):
            raise InputError(f"the baseline has other seeds ({entry.seeds}), {again}")
        return entry

    def compare(self, old: Entry, plan: Plan, outcome: Outcome) -> str | None:
        """What is wrong with the outcome, or None. Seeds that both have are compared in pairs."""
        from tabulate import tabulate

        new, exact = _entry(plan, outcome), self.mode == "exact"
        found = self._differences(old, new) if exact else self._regressions(old, new, plan, outcome)
        rows = [
            (name if seed is None else f"{name}, seed {seed}", was, now, now - was, allowed)
            for name, (seed, was, now, allowed) in found
        ]
        if not rows:
            return None
        seeds = len({*old.seeds} & {*new.seeds})
        headers = ["score", "old", "new", "difference", "allowed"]
        lines = [
            f"{outcome.name} {'differs from' if exact else 'is worse than'} its baseline"
            f" ({seeds} seed{'s' * (seeds > 1)})",
            tabulate(rows, headers, floatfmt=("", ".6f", ".6f", "+.6f", ".6f"), tablefmt="plain"),
        ]
        if changes := _changes(old.versions, new.versions):
            lines.append(f"libraries have changed too: {changes}")
        return "\n".join([*lines, "If this is intended, record it with --fairstream-update."])

    def update(self, outcomes: Mapping[Plan, Outcome]) -> None:
        """Replace these entries, and keep all others."""
        entries = {(one.learner, one.scenario): _entry(plan, one) for plan, one in outcomes.items()}
        update_entries(self.path, entries)

    def _differences(self, old: Entry, new: Entry) -> Iterator[tuple[str, Change]]:
        for name in old.scores:
            if old.errors is not None or not name.endswith(_ESTIMATED):
                yield from ((name, change) for change in differences(_pairs(name, old, new)))

    def _regressions(
        self, old: Entry, new: Entry, plan: Plan, outcome: Outcome
    ) -> Iterator[tuple[str, Change]]:
        errors = (new.errors if old.errors is None else old.errors) or {}
        for name, higher_is_better in _guarded(old, plan, outcome.first_runs[0].card).items():
            pairs, error = _pairs(name, old, new), errors.get(name, 0)
            for change in regressions(pairs, error, self.tolerance, higher_is_better):
                yield name, change


def _guarded(old: Entry, plan: Plan, card: Scorecard) -> dict[str, bool]:
    """The scores that must not get worse, and for each whether higher is better."""
    limits = plan.settings.limits_on(plan.scenario.name)
    judged = "probed" if any(name.endswith(" probed") for name in old.scores) else card.judged
    guarded = {name: True for name in old.scores if name.startswith(_ANSWERED)}
    for cell in card:
        if cell.definition and limits and cell.metric in limits.metrics:
            for segmentation in _PLAIN if old.errors is None else (judged, "worst"):
                guarded[f"{cell.metric} {segmentation}"] = cell.definition.higher_is_better
        name, whole = f"{cell.metric} {cell.segmentation}", cell.segmentation in ("full", "probed")
        if not cell.definition and whole and name in old.scores:
            guarded[name] = PERFORMANCE[cell.metric].higher_is_better
    return guarded | {"accuracy full": True, "balanced_accuracy full": True}


def _pairs(name: str, old: Entry, new: Entry) -> dict[int, tuple[float, float]]:
    for side, entry in (("the baseline", old), ("this run", new)):
        if name not in entry.scores:
            raise InputError(f"{side} has no score for {name}. {_RECORD}")
    was, now = old.by_seed(name), new.by_seed(name)
    return {seed: (was[seed], now[seed]) for seed in was if seed in now}


def _entry(plan: Plan, outcome: Outcome) -> Entry:
    """Without the seeds and probes that were added, since those depend on the limits."""
    runs = [dict(_figures(run.card)) for run in outcome.first_runs]
    scores, errors = {}, {}
    for name in runs[0]:
        values, each = zip(*(run.get(name, (math.nan, math.nan)) for run in runs), strict=True)
        scores[name] = [round(float(value), DIGITS) for value in values]
        known = [error for error in each if math.isfinite(error)]
        if any(known) and name.endswith((" full", " worst", *_ESTIMATED, *_PLAIN)):
            errors[name] = round(fmean(known), DIGITS)
    seeds = [run.seed for run in outcome.first_runs]
    return Entry(
        plan.scenario.fingerprint, _settings(plan), library_versions(), seeds, scores, errors
    )


def _settings(plan: Plan) -> dict[str, Any]:
    """With what each metric of the user's counts, since it may be redefined under its name."""
    own = [m for m in plan.settings.scoring.metrics if isinstance(m, Metric)]
    return plan.settings.score_record() | {
        f"the metric {metric.name}": [[[*rate.part], [*rate.whole]] for rate in metric.shares]
        for metric in own
        if metric.name not in FAIRNESS
    }


def _figures(card: Scorecard) -> Iterator[tuple[str, tuple[float, float]]]:
    """Each score of one run, with its standard error."""
    yield "accuracy full", (card.accuracy, math.nan)
    yield "balanced_accuracy full", (card.balanced_accuracy, math.nan)
    for cell in card:
        if cell.metric not in _COSTS and cell.segmentation != "worst":
            # The larger of the two errors also allows for what the score may have missed.
            error = min(cell.evidence.under.error, cell.evidence.over.error)
            yield f"{cell.metric} {cell.segmentation}", (cell.value, error)
        if cell.worst and cell.segmentation == card.judged:
            yield f"{cell.metric} worst", _proven(cell.worst)
    yield _ANSWERED, _share(card.n_rows - card.unpredicted, card.n_rows)
    for group, size in card.group_sizes.items():
        yield f"{_ANSWERED} of {group!r}", _share(size.answered, size.rows)


def _proven(worst: Cell) -> tuple[float, float]:
    """The gap that the worst stretch has at least. Its plain value owes much to the search."""
    proven = worst.high if worst.definition and worst.definition.higher_is_better else worst.low
    return proven, abs(worst.value - proven) / _ERRORS_IN_A_PROOF


def _share(part: int, whole: int) -> tuple[float, float]:
    if not whole:
        return math.nan, math.nan
    return part / whole, math.sqrt(part * (whole - part) / whole**3)


def _changes(old: Mapping[str, Any], new: Mapping[str, Any]) -> str:
    changed = [name for name in old if name in new and old[name] != new[name]]
    return ", ".join(f"{name} from {old[name]} to {new[name]}" for name in changed)
