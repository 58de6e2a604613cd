"""Recorded scores, and whether today's are worse or different."""

import json
import math
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cache
from importlib import metadata
from pathlib import Path
from statistics import fmean
from typing import Any

from fairstream_eval.errors import InputError
from fairstream_eval.files import write_text
from fairstream_eval.harness.plan import Plan
from fairstream_eval.harness.results import Outcome
from fairstream_eval.scores.metrics.intervals import student_margin
from fairstream_eval.scores.performance import PERFORMANCE

FORMAT = "fairstream baseline"
VERSION = 1
MODES = ("worse", "exact")
TOLERANCE = 0.01
_TAIL = 0.05  # all on one side, since only a worse score fails
_DIGITS = 6
_LIBRARIES = ("fairstream-eval", "numpy", "river", "scikit-learn")
_RECORD = "Record it with --fairstream-update."

Entry = dict[str, Any]  # one learner on one scenario: "fingerprint", "scores" and "versions"
Scores = dict[str, list[float]]  # by "METRIC SEGMENTATION", one for each seed from 0


@dataclass(frozen=True)
class Baseline:
    path: Path
    mode: str = MODES[0]
    tolerance: float = TOLERANCE

    def __post_init__(self) -> None:
        if not 0 <= self.tolerance < 1:
            raise InputError(
                f"the tolerance must be a fraction such as 0.01, not {self.tolerance}."
            )

    def read(self, missing_ok: bool = False) -> dict[str, dict[str, Entry]]:
        """The entries by learner and scenario."""
        try:
            content = json.loads(self.path.read_bytes())
            if not isinstance(content, dict) or content.get("format") != FORMAT:
                raise InputError(f"{self.path} is not a baseline file.")
            if content["version"] > VERSION:
                raise InputError(
                    f"the baseline {self.path} has the newer format {content['version']}, and this"
                    f" release reads up to {VERSION}. Upgrade fairstream-eval."
                )
            for scenarios in content["learners"].values():
                for entry in scenarios.values():
                    _check(entry)
        except FileNotFoundError:
            if missing_ok:
                return {}
            raise InputError(f"the baseline {self.path} does not exist. {_RECORD}") from None
        except OSError as error:
            raise InputError(f"cannot read the baseline {self.path}: {error.strerror}.") from None
        except InputError:
            raise
        except (ValueError, KeyError, TypeError, AttributeError, RecursionError) as error:
            cause = f"it lacks {error}" if isinstance(error, KeyError) else error
            raise InputError(
                f"the baseline {self.path} is damaged: {cause}."
                " Restore it, or delete it and record it again."
            ) from None
        return content["learners"]

    def recorded(self, plan: Plan) -> Entry:
        """The plan's entry, if it was recorded on the same streams and under the same settings."""
        learner, scenario = plan.learner.name, plan.scenario.name
        entry = self.read().get(learner, {}).get(scenario)
        if entry is None:
            raise InputError(f"{self.path} has no entry for {learner} on {scenario}. {_RECORD}")
        old, new = entry["fingerprint"], _fingerprint(plan)
        again = "so the scores cannot be compared. Record them again with --fairstream-update."
        if old["scenario"] != new["scenario"]:
            raise InputError(f"the scenario {scenario} has changed since the baseline, {again}")
        if changes := _changes(old["settings"], new["settings"]):
            raise InputError(f"the settings have changed since the baseline ({changes}), {again}")
        return entry

    def compare(self, entry: Entry, plan: Plan, outcome: Outcome) -> str | None:
        """What is wrong with the outcome, or None. Seeds that both have are compared in pairs."""
        from tabulate import tabulate

        old, new = _numbers(entry["scores"]), _scores(plan, outcome)
        seeds = min(len(next(iter(scores.values()))) for scores in (old, new))
        exact = self.mode == "exact"
        rows: list[tuple[Any, ...]] = []
        for name in old if exact else _guarded(plan):
            if name not in old or name not in new:
                side = "the baseline" if name in new else "this run"
                raise InputError(f"{side} has no score for {name}. {_RECORD}")
            rows += self._faults(name, old[name][:seeds], new[name][:seeds])
        if not rows:
            return None
        verdict = "differs from" if exact else "is worse than"
        headers = ["score", "old", "new", "difference", *([] if exact else ["allowed"])]
        lines = [
            f"{outcome.learner} on {outcome.scenario} {verdict} its baseline"
            f" ({seeds} seed{'s' * (seeds > 1)})",
            tabulate(rows, headers, floatfmt=("", ".6f", ".6f", "+.6f", ".6f"), tablefmt="plain"),
        ]
        if changes := _changes(entry["versions"], _versions()):
            lines.append(f"libraries have changed too: {changes}")
        return "\n".join([*lines, "If this is intended, record it with --fairstream-update."])

    def update(self, outcomes: Mapping[Plan, Outcome]) -> None:
        """Replace these entries, and keep all others."""
        learners = self.read(missing_ok=True)
        for plan, outcome in outcomes.items():
            learners.setdefault(outcome.learner, {})[outcome.scenario] = {
                "fingerprint": _fingerprint(plan),
                "scores": {
                    name: [value if math.isfinite(value) else str(value) for value in values]
                    for name, values in _scores(plan, outcome).items()
                },
                "versions": _versions(),
            }
        content = {"format": FORMAT, "version": VERSION, "learners": learners}
        text = json.dumps(content, indent=2, sort_keys=True, ensure_ascii=False)
        # One score a line. Only the layout has real line breaks, so no name can match.
        text = re.sub(r"(?s)\[\n *(.*?)\n *\]", lambda m: re.sub(r"\n *", " ", f"[{m[1]}]"), text)
        write_text(self.path, text + "\n")

    def _faults(self, name: str, old: list[float], new: list[float]) -> Iterator[tuple[Any, ...]]:
        pairs = list(zip(old, new, strict=True))
        if self.mode == "exact":
            for seed, (was, now) in enumerate(pairs):
                if was != now and not (math.isnan(was) and math.isnan(now)):
                    yield f"{name}, seed {seed}", was, now, now - was
            return
        # An undefined score is the worst of all: nothing passes for want of evidence.
        sign = -1 if name.split()[0] in (*PERFORMANCE, "predicted") else 1
        for seed, (was, now) in enumerate(pairs):
            if math.isfinite(was) and not math.isfinite(now):
                yield f"{name}, seed {seed}", was, now, now - was, self.tolerance
        if pairs := [pair for pair in pairs if math.isfinite(sum(pair))]:
            losses = [sign * (now - was) for was, now in pairs]
            noise = student_margin(losses, _TAIL) if len(losses) > 1 else 0  # one seed shows none
            allowed = max(self.tolerance, noise)
            if round(fmean(losses), _DIGITS) > allowed:
                was, now = map(fmean, zip(*pairs, strict=True))
                yield name, was, now, now - was, allowed


def _guarded(plan: Plan) -> list[str]:
    """`adaptive` sees gaps inside a phase. `ideal` varies less by seed where a gap is small."""
    limits = plan.settings.limits_on(plan.scenario.name)
    metrics = limits.metrics if limits else ()
    gaps = [f"{metric} {name}" for metric in metrics for name in ("adaptive", "ideal")]
    return [*gaps, *(f"{name} full" for name in PERFORMANCE), "predicted share"]


def _scores(plan: Plan, outcome: Outcome) -> Scores:
    """Without seeds that were added, since those depend on the limits."""
    cards = [run.card for run in outcome.runs[: len(plan.settings.first_seeds)]]
    scores = {" ".join(key): [card[key].value for card in cards] for key in cards[0].cells}
    scores["predicted share"] = [1 - card.unpredicted / card.n_rows for card in cards]
    return {name: [round(float(v), _DIGITS) for v in values] for name, values in scores.items()}


def _numbers(scores: Mapping[str, Any]) -> Scores:
    """JSON has no NaN or infinity, so those are stored as text."""
    return {name: [float(value) for value in values] for name, values in scores.items()}


def _check(entry: Entry) -> None:
    fingerprint = entry["fingerprint"]
    parts = fingerprint["scenario"], fingerprint["settings"], entry["versions"]
    lengths = {len(values) for values in _numbers(entry["scores"]).values()}
    if list(map(type, parts)) != [str, dict, dict] or len(lengths) != 1 or 0 in lengths:
        raise ValueError("an entry has lost some of its scores or its fingerprint")


def _fingerprint(plan: Plan) -> dict[str, Any]:
    """All that decides the scores, except the learner, whose changes are the thing to judge."""
    return {"scenario": plan.scenario.fingerprint, "settings": plan.settings.score_record()}


@cache
def _versions() -> dict[str, str]:
    found = (next(iter(metadata.distributions(name=name)), None) for name in _LIBRARIES)
    return {name: one.version for name, one in zip(_LIBRARIES, found, strict=True) if one}


def _changes(old: Mapping[str, Any], new: Mapping[str, Any]) -> str:
    changed = [name for name in old if name in new and old[name] != new[name]]
    return ", ".join(f"{name} from {old[name]} to {new[name]}" for name in changed)
