"""What a report puts first: which metrics, segmentations and segments."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from fairstream_eval.harness.results import Outcome, Run
from fairstream_eval.scores.metrics import FAIRNESS
from fairstream_eval.scores.scorecard import Cell, Scorecard, Segment
from fairstream_eval.scores.scoring import SEGMENTATIONS
from fairstream_eval.scores.verdict import Finding

_MOST_TELLING_FIRST = ("adaptive", "ideal", "detected", "probed", "window", "full")


def findings(outcome: Outcome) -> dict[str, Finding]:
    return {} if outcome.verdict is None else {f.metric: f for f in outcome.verdict.findings}


def judged_metrics(outcomes: Sequence[Outcome]) -> list[str]:
    names = (name for outcome in outcomes for name in findings(outcome) if name in FAIRNESS)
    return list(dict.fromkeys(names))


def scored_metrics(outcomes: Sequence[Outcome]) -> list[str]:
    """The fairness metrics, with the judged ones first."""
    scored = (metric for metric, _ in _keys(outcomes) if metric in FAIRNESS)
    return list(dict.fromkeys([*judged_metrics(outcomes), *scored]))


def leading_metrics(outcomes: Sequence[Outcome]) -> list[str]:
    """The judged fairness metrics, or else the first that was scored."""
    return judged_metrics(outcomes) or scored_metrics(outcomes)[:1]


def scored_segmentations(outcomes: Sequence[Outcome]) -> list[str]:
    scored = {name for metric, name in _keys(outcomes) if metric in FAIRNESS}
    return [name for name in SEGMENTATIONS if name in scored]


def has_score(outcome: Outcome, metric: str, segmentation: str) -> bool:
    return bool(outcome.runs) and all((metric, segmentation) in run.card for run in outcome.runs)


def telling_cell(card: Scorecard, metric: str) -> Cell:
    """The cell whose segments best show where the unfairness lies."""
    return next(card[metric, name] for name in _MOST_TELLING_FIRST if (metric, name) in card)


def worst_run(outcome: Outcome, metric: str) -> Run:
    values = [telling_cell(run.card, metric).value for run in outcome.runs]
    return outcome.runs[int(np.nan_to_num(values, nan=-1).argmax())]


def worst_segments(cell: Cell, most: int, above: float = 0) -> list[Segment]:
    """Segments that score above a level. Longer ones come sooner, since short ones are noisy."""
    notion, parts = cell.definition, cell.parts
    assert notion is not None
    values = notion.plain(parts.counts)
    order = np.argsort(-values * np.sqrt(parts.lengths), kind="stable")
    kept = order[values[order] > above][:most]
    few = replace(
        parts, starts=parts.starts[kept], stops=parts.stops[kept], counts=parts.counts[..., kept]
    )
    return list(few.describe(notion)) if len(kept) else []


def _keys(outcomes: Sequence[Outcome]) -> list[tuple[str, str]]:
    return [key for outcome in outcomes for run in outcome.runs[:1] for key in run.card.cells]
