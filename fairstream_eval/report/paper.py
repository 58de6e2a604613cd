"""A paper's table of scenarios by learners, and results at several settings joined into one."""

import math
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from statistics import stdev
from typing import TYPE_CHECKING, Any

from fairstream_eval.comparison.criterion import (
    Choice,
    Criterion,
    HasOutcomes,
    Outcomes,
    below_floor,
    by_scenario,
    differing_settings,
    display_names,
    outcomes_of,
    with_values,
)
from fairstream_eval.errors import InputError, unknown
from fairstream_eval.harness.results import Outcome
from fairstream_eval.report.contents import averaging
from fairstream_eval.report.wording import capitalised, definitions, metric_name, number
from fairstream_eval.scores.performance import Measure
from fairstream_eval.scores.scorecard import COLUMNS
from fairstream_eval.text_table import Bold, Entry, Row, TextTable, one_line

if TYPE_CHECKING:
    from matplotlib.figure import Figure
    from pandas import DataFrame

Metrics = Choice | Sequence[Choice]
_EXAMPLE = "fs.join(results, {'depth': [2, 4, 8]})"


def score_table(outcomes: Outcomes, metric: Metrics, segmentation: str | None) -> TextTable:
    """A column for each learner, and a row for each scenario, or for each of its metrics."""
    listed: Sequence[Any] = metric if isinstance(metric, list | tuple) and metric else [metric]
    several, criteria = len(listed) > 1, []
    for each in listed:
        # Among several metrics, the segmentation is meant for the fairness metrics alone.
        plain = several and isinstance(Criterion.among(outcomes, each).definition, Measure)
        criteria.append(Criterion.among(outcomes, each, None if plain else segmentation))
    rows: list[Row] = []
    for scenario, row in by_scenario(outcomes).items():
        rows += [scenario] * several
        for criterion in criteria:
            name = metric_name(criterion.name) if several else scenario
            rows.append([name, *_entries(list(row.values()), criterion)])
    titles = " and ".join(f"{metric_name(c.name)} ({c.segmentation})" for c in criteria)
    sentences = [f"{capitalised(titles)}: {averaging(outcomes)}."]
    for each in (criterion.definition for criterion in criteria):
        better = "Higher" if each.higher_is_better else "Lower"
        sentences += [
            *(definitions([each]) if several else [each.description]),
            f"{better} is better.",
        ]
    if any(below_floor(outcome) for outcome in outcomes):
        sentences.append("† Balanced accuracy is below its floor.")
    names = display_names(outcomes)
    if any(name != label for name, label in names.items()):
        sentences.append("A learner that was recorded or not probed is judged on its log.")
    header = ["metric" if several else "scenario", *names.values()]
    return TextTable(" ".join(sentences), header, rows, across="learner")


def _entries(row: Sequence[Outcome | None], criterion: Criterion) -> Iterator[Entry]:
    digits = criterion.definition.digits if isinstance(criterion.definition, Measure) else 3
    losses = [round(criterion.loss(outcome), digits) for outcome in row]
    best = min(filter(math.isfinite, losses), default=None)
    for outcome, loss in zip(row, losses, strict=True):
        if outcome is None or outcome.error:
            yield "crashed" if outcome else "", ""
            continue
        mean, spread = _mean_and_sd(outcome, criterion)
        figure = number(mean, digits) + "†" * below_floor(outcome)
        entry = figure, "" if math.isnan(spread) else f"± {number(spread, digits)}"
        yield Bold(entry) if loss == best and not below_floor(outcome) else entry


def _mean_and_sd(outcome: Outcome, criterion: Criterion) -> tuple[float, float]:
    mean, values = criterion.mean(outcome), criterion.values(outcome).values()
    return mean, stdev(values) if len(values) > 1 and math.isfinite(mean) else math.nan


@dataclass(frozen=True, eq=False, repr=False)
class Sweep:
    """Results at several settings, as `join` returns them. It prints as its table.

    Attributes:
        outcomes: Those of all the results.
        conditions: For each outcome, the value of each thing that was varied.
    """

    outcomes: tuple[Outcome, ...]
    conditions: tuple[dict[str, Any], ...]

    def to_frame(self) -> "DataFrame":
        """List every score.

        Returns:
            The rows of `Result.to_frame`, with a column for each thing that was varied.
        """
        from fairstream_eval.comparison.frames import scores

        return scores(self.outcomes, self.conditions)

    def table(self, metric: Metrics = None, segmentation: str | None = None) -> TextTable:
        """Tabulate the mean scores, as `Result.table` does.

        Args:
            metric: One that was scored, or a list of them. By default, the first judged one.
            segmentation: By default, the judged one.

        Returns:
            A row for each scenario and setting, and a column for each learner.
        """
        named = zip(self.outcomes, self.conditions, strict=True)
        outcomes = [replace(o, scenario=with_values(o.scenario, own)) for o, own in named]
        return score_table(outcomes, metric, segmentation)

    def plot(self, metric: Choice = None, x: str | None = None) -> "Figure":
        """Draw each learner's mean score against a setting, with bars of one standard deviation.

        Args:
            metric: One that was scored. By default, the first judged one.
            x: The column for the horizontal axis, by default the first. Others get separate lines.

        Returns:
            A matplotlib figure that fits a paper's column, with a panel for each scenario.
        """
        import pandas as pd

        from fairstream_eval.report.figures import plot_lines

        criterion, names = Criterion.among(self.outcomes, metric), display_names(self.outcomes)
        if (x := x or next(iter(self.conditions[0]))) not in self.conditions[0]:
            raise unknown("column", x, self.conditions[0])
        rows = []
        for outcome, own in zip(self.outcomes, self.conditions, strict=True):
            line = with_values(names[outcome.learner], {k: v for k, v in own.items() if k != x})
            rows.append((outcome.scenario, line, own[x], *_mean_and_sd(outcome, criterion)))
        frame = pd.DataFrame(rows, columns=["scenario", "learner", "x", "value", "sd"])
        if frame["x"].dtype.kind in "iuf" and frame["x"].notna().all():
            frame = frame.sort_values("x", kind="stable")
        else:  # Other values stand side by side, in the order given.
            frame["x"] = [one_line(str(own[x])).replace("$", r"\$") for own in self.conditions]
        y = f"{metric_name(criterion.name)}\n({criterion.segmentation})"
        return plot_lines(frame, dict.fromkeys(row[1] for row in rows), metric_name(x), y)

    def __repr__(self) -> str:
        return repr(self.table())


def join(
    results: Iterable[HasOutcomes], columns: Mapping[str, Collection[object]] | None = None
) -> Sweep:
    """Join the results of several calls of `evaluate`. Settings that differ become columns.

    So does the scenarios' strength.

    Args:
        results: What each call returned.
        columns: Whatever else was varied, such as a learner's parameter, with one value for each
            result.

    Returns:
        The sweep, which has `to_frame`, `table` and `plot`.

    Raises:
        InputError: If no column tells two results for a learner and a scenario apart.

    Examples:
        >>> import fairstream_eval as fs
        >>> options = {"seeds": 1, "probe": False, "n_jobs": 1}
        >>> results = [
        ...     fs.evaluate("hoeffding-tree", "stationary", label_delay=delay, **options)
        ...     for delay in (0, 500)
        ... ]
        >>> fs.join(results).to_frame()["label_delay"].unique().tolist()
        [0, 500]
    """
    if not (isinstance(results, Iterable) and isinstance(columns, Mapping | None)):
        raise InputError(f"join takes a list of results and a dict of columns, as in {_EXAMPLE}.")
    parts, given = [outcomes_of(result) for result in results], dict(columns or {})
    for name, values in given.items():
        if not isinstance(values, Collection) or len(values) != len(parts):
            raise InputError(f"the column {name!r} needs a value for each of {len(parts)} results.")
        if name in ("learner", "scenario", "seed", *COLUMNS):
            raise InputError(f"the scores already have a column {name!r}. Choose another name.")
    outcomes = [outcome for part in parts for outcome in part]
    own = [{k: [*v][i] for k, v in given.items()} for i, part in enumerate(parts) for _ in part]
    conditions = [{**a, **b, **a} for a, b in zip(own, differing_settings(outcomes), strict=True)]
    keys = {with_values(o.name, each) for o, each in zip(outcomes, conditions, strict=True)}
    if len(keys) < len(outcomes) or not any(conditions):
        raise InputError(f"nothing tells these results apart. Name what does, as in {_EXAMPLE}.")
    return Sweep(tuple(outcomes), tuple(conditions))
