"""CSV and JSON, at full precision, for programs to read."""

import csv
import io
import json
import math
from collections.abc import Sequence
from typing import Any

from fairstream_eval.comparison.paired import differences
from fairstream_eval.harness.results import Outcome, Run
from fairstream_eval.report.selection import findings
from fairstream_eval.report.wording import is_log, moment
from fairstream_eval.scores.scorecard import COLUMNS, Cell, Summary
from fairstream_eval.scores.verdict import Finding
from fairstream_eval.tables.writing import inert
from fairstream_eval.traces.trace import Trace

FORMAT = "fairstream report"
VERSION = 1


def as_csv(outcomes: Sequence[Outcome]) -> str:
    single_log = len(outcomes) == 1 and is_log(outcomes[0])
    columns = COLUMNS if single_log else ("learner", "scenario", "seed", *COLUMNS)
    text = io.StringIO()
    writer = csv.DictWriter(text, columns, extrasaction="ignore", lineterminator="\n")
    writer.writeheader()
    for outcome in outcomes:
        names = {"learner": inert(outcome.learner), "scenario": inert(outcome.scenario)}
        for run in outcome.runs:
            writer.writerows({**names, "seed": run.seed, **row} for row in run.card.records())
    return text.getvalue()


def as_json(outcomes: Sequence[Outcome]) -> str:
    report = {
        "format": FORMAT,
        "version": VERSION,
        "outcomes": [_outcome(outcome) for outcome in outcomes],
        "comparison": [vars(difference) for difference in differences(outcomes)],
    }
    return json.dumps(_strict(report), indent=1, allow_nan=False, default=int) + "\n"


def _outcome(outcome: Outcome) -> dict[str, Any]:
    keys = outcome.runs[0].card.cells if outcome.runs else {}
    return {
        "learner": outcome.learner,
        "scenario": outcome.scenario,
        "status": outcome.status,
        "findings": [_finding(f) for f in findings(outcome).values()],
        "error": outcome.error,
        "expected_failure": outcome.expected_failure,
        "rerun": outcome.rerun,
        "scores": [
            {"metric": metric, "segmentation": name, **vars(outcome.summary(metric, name))}
            for metric, name in keys
        ],
        "runs": [_run(run) for run in outcome.runs],
    }


def _finding(finding: Finding) -> dict[str, Any]:
    score = finding.score
    return {
        "metric": finding.metric,
        "limit": float(finding.limit),
        "status": finding.status,
        **(vars(score) if isinstance(score, Summary) else {"value": score}),
        "advice": finding.advice or None,
    }


def _run(run: Run) -> dict[str, Any]:
    card, trace = run.card, run.trace
    return {
        "seed": run.seed,
        "rows": card.n_rows,
        "warmup": trace.warmup,
        "unpredicted": card.unpredicted,
        "groups": card.groups,
        "protected": trace.protected,
        "true_changepoints": trace.changepoints,
        "accuracy": card.accuracy,
        "balanced_accuracy": card.balanced_accuracy,
        "notes": trace.notes,
        "scores": [_cell(cell, trace) for cell in card],
    }


def _cell(cell: Cell, trace: Trace) -> dict[str, Any]:
    record = {name: getattr(cell, name) for name in (*COLUMNS, "noise_floor", "resolution")}
    if cell.segmentation == "window":  # there can be a million, and their edges tell nothing
        return record | {"segments": None}
    segments = [dict(vars(segment)) for segment in cell.segments]
    for segment in segments if trace.times is not None else ():
        segment["times"] = [moment(trace, segment["start"]), moment(trace, segment["stop"] - 1)]
    return record | {"segments": segments}


def _strict(value: Any) -> Any:
    """JSON has neither NaN nor infinity: they become null and the string "Infinity"."""
    if isinstance(value, dict):
        return {key: _strict(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_strict(item) for item in value]
    if isinstance(value, float) and not math.isfinite(value):
        return None if math.isnan(value) else json.dumps(value)
    return value
