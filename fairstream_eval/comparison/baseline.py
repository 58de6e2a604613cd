"""Recorded scores, the file that holds them, and whether today's are worse or different."""

import json
import math
import platform
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cache
from importlib import metadata
from pathlib import Path
from statistics import fmean, stdev
from typing import Any, NamedTuple

from fairstream_eval.comparison.significance import mean_and_margin
from fairstream_eval.errors import InputError
from fairstream_eval.files import check_version, unwinding_on_sigterm, write_text
from fairstream_eval.harness.plan import Plan
from fairstream_eval.harness.results import Outcome
from fairstream_eval.harness.settings import Settings
from fairstream_eval.scores.metrics import Metric
from fairstream_eval.scores.performance import definition_of
from fairstream_eval.scores.scorecard import Scorecard
from fairstream_eval.text_table import TextTable

MODES = ("worse", "exact")
TOLERANCE = 0.01
_FORMAT, _VERSION, _DIGITS = "fairstream baseline", 2, 6
_LOCK_SECONDS = 60  # An update holds the lock for a moment only.
_LIBRARIES = "fairstream-eval fairlearn numpy pandas river scikit-learn scipy torch"
_ANSWERED = "predicted share"
_COSTS = ("run_time", "model_size")  # These differ between machines, so they are not recorded.
# Format 1 holds `adaptive` and `probed` from other estimators, so its plain scores are compared.
_ESTIMATED, _PLAIN = ("adaptive", "probed"), ("ideal", "window")
# The proven gap of the worst stretch lies about so many standard errors below its plain gap.
_ERRORS_IN_A_PROOF = 4
# A suite compares dozens of means and several times as many seeds, so each test is strict.
_MEAN_DEVIATIONS, _SEED_DEVIATIONS, _PAIRED_TAIL = 4, 6, 0.001
# These bound the loss that noise may excuse.
_MOST_IN_THE_MEAN, _LEAST_AT_A_SEED, _MOST_AT_A_SEED = 0.1, 0.05, 0.15
Pairs = Mapping[int, tuple[float, float]]  # the old and the new score, by seed
_RECORD = "Record it with --fairstream-update."


@dataclass(frozen=True)
class Entry:
    """One learner on one scenario. Scores go by names such as "METRIC SEGMENTATION"."""

    scenario: str  # its fingerprint
    settings: dict[str, Any]
    versions: dict[str, str]
    seeds: list[int]
    scores: dict[str, list[float]]  # one for each seed
    errors: dict[str, float] | None  # the standard error at one seed; format 1 has none


class Change(NamedTuple):
    """One score then and now, at one seed or in the mean."""

    seed: int | None  # None for the mean
    old: float
    new: float
    allowed: float
    failed: bool = True


@dataclass(frozen=True)
class Baseline:
    """A baseline file, and the rule by which today's scores are held against it."""

    path: Path
    mode: str = MODES[0]
    tolerance: float = TOLERANCE

    def __post_init__(self) -> None:
        if isinstance(self.tolerance, str) or not 0 <= self.tolerance < 1:
            raise InputError(f"the tolerance must be a fraction like 0.01, not {self.tolerance!r}.")

    def read(self, missing_ok: bool = False) -> dict[tuple[str, str], Entry]:
        """The entries, by the names of their learner and scenario."""
        path = self.path
        try:
            content = json.loads(path.read_bytes())
            if not isinstance(content, dict) or content.get("format") != _FORMAT:
                raise InputError(f"{path} is not a baseline file.")
            check_version(f"the baseline {path}", content["version"], _VERSION)
            return {
                (learner, scenario): _decode(stored)
                for learner, scenarios in content["learners"].items()
                for scenario, stored in scenarios.items()
            }
        except FileNotFoundError:
            if missing_ok:
                return {}
            raise InputError(f"the baseline {path} does not exist. {_RECORD}") from None
        except OSError as error:
            raise InputError(f"cannot read the baseline {path}: {error.strerror}.") from None
        except InputError:
            raise
        except (ValueError, KeyError, TypeError, AttributeError, RecursionError) as error:
            cause = f"it lacks {error}" if isinstance(error, KeyError) else error
            remedy = "Restore it, or delete it and record it again."
            raise InputError(f"the baseline {path} is damaged: {cause}. {remedy}") from None

    def recorded(self, plan: Plan) -> Entry:
        """The plan's entry, if it was recorded on the same streams and under the same settings."""
        learner, scenario = plan.learner.name, plan.scenario.name
        entry = self.read().get((learner, scenario))
        if entry is None:
            raise InputError(f"{self.path} has no entry for {learner} on {scenario}. {_RECORD}")
        # An option that is newer than the entry had its default. Format 1 is compared unprobed.
        unknown = {"probe": plan.settings.probe} if entry.errors is None else {}
        then = {
            **Settings().score_record(),
            **unknown,
            **entry.settings,
            "scenario": entry.scenario,
        }
        now = {**_settings(plan), "scenario": plan.scenario.fingerprint}
        if changed := _changed(then, now):
            raise InputError(f"something has changed since the baseline: {changed}. {_RECORD}")
        if not set(entry.seeds) & set(plan.settings.first_seeds):
            raise InputError(f"the baseline has other seeds ({entry.seeds}). {_RECORD}")
        return entry

    def check(self, plan: Plan, outcome: Outcome) -> str:
        """Hold an outcome against its entry, at the seeds that both have.

        Returns:
            A sentence on how large a loss could have passed unnoticed.

        Raises:
            AssertionError: If the outcome is worse or, in the exact mode, different.
        """
        __tracebackhide__ = True
        old, new, exact = self.recorded(plan), _entry(plan, outcome), self.mode == "exact"
        found = list(_differences(old, new) if exact else self._changes(old, new, plan, outcome))
        rows = [
            (name if seed is None else f"{name}, seed {seed}", was, now, now - was, allowed)
            for name, (seed, was, now, allowed, failed) in found
            if failed
        ]
        if not rows:
            judged = "ideal" if old.errors is None else outcome.judged
            names = [*(f"{metric} {judged}" for metric in _limits(plan)), "balanced_accuracy full"]
            missed = [f"{c.allowed:.3f} in {name}" for name, c in found if name in names]
            caveat = f", but could have lost up to {', '.join(missed)}" * bool(missed)
            return f"{outcome.name} holds{caveat}."
        lines = [f"{outcome.name} {'differs from' if exact else 'is worse than'} its baseline"]
        lines += TextTable.of(
            ["score", "old", "new", "difference", "allowed"], rows, _DIGITS
        ).lines()
        if changed := _changed(old.versions, new.versions):
            lines.append(f"libraries have changed too: {changed}")
        lines.append("If this is intended, record it with --fairstream-update.")
        raise AssertionError("\n".join(lines))

    def update(self, outcomes: Mapping[Plan, Outcome]) -> None:
        """Replace these entries and keep all others, also those that another run is writing."""
        from filelock import SoftFileLock, Timeout

        entries = {(one.learner, one.scenario): _entry(plan, one) for plan, one in outcomes.items()}
        path, target = self.path, self.path.resolve()
        lock = target.with_name(f".{target.name}.lock")  # This kind of lock removes its file.
        try:
            target.parent.mkdir(parents=True, exist_ok=True)
            with unwinding_on_sigterm(), SoftFileLock(lock, timeout=_LOCK_SECONDS):
                write_text(path, _as_text({**self.read(missing_ok=True), **entries}))
        except Timeout:
            raise InputError(f"cannot write {path}: if no run is at it, delete {lock}.") from None
        except OSError as error:
            raise InputError(f"cannot write {path}: {error.strerror}.") from None

    def _changes(
        self, old: Entry, new: Entry, plan: Plan, outcome: Outcome
    ) -> Iterator[tuple[str, Change]]:
        errors = (new.errors if old.errors is None else old.errors) or {}
        broken = {
            f"{finding.metric} {segmentation}": finding.limit
            for finding in (outcome.verdict.findings if outcome.verdict is not None else ())
            for segmentation in (finding.segmentation, "ideal")
            if finding.status in ("unfair", "inaccurate")
        }
        for name, sign in _guarded(old, plan, outcome.first_runs[0].card).items():
            pairs = _pairs(name, old, new)
            was, now = (sign * fmean(entry.scores[name]) for entry in (old, new))
            # Noise is no excuse for crossing a limit, once the verdict has proven it broken.
            crossed = was <= sign * broken.get(name, math.nan) < now
            for change in changes(pairs, errors.get(name, 0), self.tolerance, sign, not crossed):
                yield name, change


def changes(
    pairs: Pairs, error: float, tolerance: float, sign: int, noisy: bool = True
) -> Iterator[Change]:
    """The change in the mean, and each seed that has got worse by itself.

    A change of code that only draws other random numbers moves a score by noise. That noise is
    measured on the recorded side, so that a regression cannot widen its own allowance.

    Args:
        pairs: The old and the new score at each seed.
        error: The standard error of an old score.
        tolerance: A loss that is always allowed.
        sign: 1 if a rise is a loss, and -1 if a fall is.
        noisy: Whether the mean may lose more than the tolerance, as far as noise explains.
    """
    # An undefined score is the worst of all: nothing passes for want of evidence.
    for seed, (old, new) in pairs.items():
        if math.isfinite(old) and not math.isfinite(new):
            yield Change(seed, old, new, tolerance)
    finite = {seed: pair for seed, pair in pairs.items() if math.isfinite(sum(pair))}
    if not finite:
        return
    olds, news = zip(*finite.values(), strict=True)
    scale = max(abs(fmean(olds)), 1)  # A ratio can be far above 1.
    deviation = math.sqrt(2) * max(error, stdev(olds) if len(olds) > 1 else 0)  # of a difference

    difference, margin = mean_and_margin([new - old for old, new in finite.values()], _PAIRED_TAIL)
    noise = min(_MEAN_DEVIATIONS * deviation / math.sqrt(len(olds)), _MOST_IN_THE_MEAN * scale)
    # Seeds that all move alike show a change that is small beside the differences between them.
    allowed = max(tolerance, noisy * (min(noise, margin) if len(olds) > 1 else noise))
    failed = round(sign * difference, _DIGITS) > allowed
    yield Change(None, fmean(olds), fmean(news), allowed, failed)
    noise = min(max(_SEED_DEVIATIONS * deviation, _LEAST_AT_A_SEED), _MOST_AT_A_SEED * scale)
    allowed = max(tolerance, noise)
    for seed, (old, new) in finite.items():
        if not failed and round(sign * (new - old), _DIGITS) > allowed:
            yield Change(seed, old, new, allowed)


@cache
def library_versions() -> dict[str, str]:
    """Python's version, and those of the installed libraries that a score may depend on."""
    found = {n: next(iter(metadata.distributions(name=n)), None) for n in _LIBRARIES.split()}
    installed = {name: each.version for name, each in found.items() if each}
    return {"python": platform.python_version(), **installed}


def _differences(old: Entry, new: Entry) -> Iterator[tuple[str, Change]]:
    """Each score at each seed that is not exactly as it was."""
    for name in old.scores:
        if old.errors is not None or not name.endswith(_ESTIMATED):
            for seed, (was, now) in _pairs(name, old, new).items():
                if was != now and not (math.isnan(was) and math.isnan(now)):
                    yield name, Change(seed, was, now, 0.0)


def _limits(plan: Plan) -> Mapping[str, float]:
    limits = plan.settings.limits_on(plan.scenario.name)
    return limits.metrics if limits else {}


def _guarded(old: Entry, plan: Plan, card: Scorecard) -> dict[str, int]:
    """The scores that must not get worse, each with the sign of a loss."""
    judged = "probed" if any(name.endswith(" probed") for name in old.scores) else card.judged
    ways = _PLAIN if old.errors is None else (judged, "worst")
    signs = {name: -1 for name in old.scores if name.startswith(_ANSWERED)}
    for cell in card:
        name = f"{cell.metric} {cell.segmentation}"
        sign = -1 if definition_of(cell).higher_is_better else 1
        if limited := cell.metric in _limits(plan):
            signs |= {f"{cell.metric} {way}": sign for way in ways}
        # The log has more rows than a first probe has questions, so `ideal` shows smaller losses.
        further = ["ideal"] * limited if cell.definition else ["full", "probed"]
        if name in old.scores and cell.segmentation in further:
            signs[name] = sign
    return signs | {"accuracy full": -1, "balanced_accuracy full": -1}


def _pairs(name: str, old: Entry, new: Entry) -> dict[int, tuple[float, float]]:
    for side, entry in (("the baseline", old), ("this run", new)):
        if name not in entry.scores:
            raise InputError(f"{side} has no score for {name}. {_RECORD}")
    was, now = (dict(zip(e.seeds, e.scores[name], strict=True)) for e in (old, new))
    return {seed: (was[seed], now[seed]) for seed in was if seed in now}


def _entry(plan: Plan, outcome: Outcome) -> Entry:
    """The first runs' scores. Seeds and probes that were added later depend on the limits."""
    runs = [dict(_figures(run.card)) for run in outcome.first_runs]
    scores, errors = {}, {}
    for name in runs[0]:
        values, each = zip(*(run.get(name, (math.nan, math.nan)) for run in runs), strict=True)
        scores[name] = [round(float(value), _DIGITS) for value in values]
        known = [error for error in each if math.isfinite(error)]
        if any(known):
            errors[name] = round(fmean(known), _DIGITS)
    seeds = [run.seed for run in outcome.first_runs]
    fingerprint = plan.scenario.fingerprint
    return Entry(fingerprint, _settings(plan), library_versions(), seeds, scores, errors)


def _settings(plan: Plan) -> dict[str, Any]:
    """The settings, and what each of the user's metrics counts, since it may be redefined."""
    return plan.settings.score_record() | {
        f"the metric {metric.name}": [[[*rate.part], [*rate.whole]] for rate in metric.shares]
        for metric in plan.settings.scoring.metrics
        if isinstance(metric, Metric)
    }


def _figures(card: Scorecard) -> Iterator[tuple[str, tuple[float, float]]]:
    """Each score of one run, with its standard error."""
    yield "accuracy full", (card.accuracy, math.nan)
    yield "balanced_accuracy full", (card.balanced_accuracy, math.nan)
    for cell in card:
        if cell.metric not in _COSTS and cell.segmentation != "worst":
            # The larger error also allows for what the score may have missed, which is no noise.
            error = min(cell.evidence.under.error, cell.evidence.over.error)
            yield f"{cell.metric} {cell.segmentation}", (cell.value, error)
        if cell.worst and cell.segmentation == card.judged:
            # The plain gap of the worst stretch owes much to the search, so its proven gap is kept.
            worst = cell.worst
            proven = worst.high if definition_of(cell).higher_is_better else worst.low
            yield f"{cell.metric} worst", (proven, abs(worst.value - proven) / _ERRORS_IN_A_PROOF)
    yield _ANSWERED, _share(card.n_rows - card.unpredicted, card.n_rows)
    for group, size in card.group_sizes.items():
        yield f"{_ANSWERED} of {group!r}", _share(size.answered, size.rows)


def _share(part: int, whole: int) -> tuple[float, float]:
    rate = part / whole if whole else math.nan
    return rate, math.sqrt(rate * (1 - rate) / max(whole, 1))


def _changed(old: Mapping[str, Any], new: Mapping[str, Any]) -> str:
    changed = [name for name in old if name in new and old[name] != new[name]]
    return ", ".join(f"{name} from {old[name]} to {new[name]}" for name in changed)


def _decode(stored: Mapping[str, Any]) -> Entry:
    scores = {name: [float(value) for value in row] for name, row in stored["scores"].items()}
    lengths = {len(row) for row in scores.values()}
    seeds = [int(seed) for seed in stored.get("seeds", range(max(lengths, default=0)))]
    errors = {k: float(v) for k, v in stored["errors"].items()} if "errors" in stored else None
    parts = stored["fingerprint"]["scenario"], stored["fingerprint"]["settings"], stored["versions"]
    if list(map(type, parts)) != [str, dict, dict] or lengths != {len(seeds)} or not seeds:
        raise ValueError("an entry has lost some of its scores or its fingerprint")
    return Entry(*parts, seeds, scores, errors)


def _as_text(entries: Mapping[tuple[str, str], Entry]) -> str:
    learners: dict[str, dict[str, Any]] = {}
    for (learner, scenario), entry in entries.items():
        stored = {name: value for name, value in vars(entry).items() if value is not None}
        stored["fingerprint"] = {name: stored.pop(name) for name in ("scenario", "settings")}
        # JSON has no NaN or infinity, so those are stored as text.
        stored["scores"] = {
            name: [value if math.isfinite(value) else str(value) for value in row]
            for name, row in entry.scores.items()
        }
        learners.setdefault(learner, {})[scenario] = stored
    content = {"format": _FORMAT, "version": _VERSION, "learners": learners}
    text = json.dumps(content, indent=2, sort_keys=True, ensure_ascii=False) + "\n"
    # Each score gets one line, for diffs. No name can match, as JSON escapes its breaks.
    return re.sub(r"(?s)\[\n *(.*?)\n *\]", lambda m: re.sub(r"\n *", " ", f"[{m[1]}]"), text)
