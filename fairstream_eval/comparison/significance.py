"""Whether learners differ by more than chance: paired differences, and ranks over scenarios."""

import math
from collections.abc import Iterable, Iterator, Sequence
from contextlib import nullcontext, suppress
from dataclasses import asdict, dataclass, fields, replace
from itertools import combinations
from statistics import fmean, variance
from typing import TYPE_CHECKING

import numpy as np

from fairstream_eval.comparison.criterion import (
    Choice,
    Criterion,
    Outcomes,
    Results,
    by_scenario,
    differing_settings,
    display_names,
    outcomes_of,
    scored_definitions,
    with_values,
)
from fairstream_eval.errors import InputError, unknown
from fairstream_eval.harness.results import Outcome, Run
from fairstream_eval.scores.metrics.counts import Floats, tally_trace, weighted_mean
from fairstream_eval.scores.metrics.intervals import TAIL, student_margin, t_quantile
from fairstream_eval.scores.performance import Measure
from fairstream_eval.text_table import TextTable
from fairstream_eval.traces.trace import NO_PREDICTION

if TYPE_CHECKING:
    import pandas as pd

ALPHA = 0.05
_FOLDS = 20  # of the jackknife
_SHUFFLING = {"permutation_type": "samples", "alternative": "greater", "n_resamples": 50_000}


@dataclass(frozen=True)
class Difference:
    """The mean of one learner's score less another's, with a 95% interval. NaN is undefined.

    Attributes:
        scenario: The scenario's name.
        metric: The metric's name.
        learner: The first learner, with the settings that tell it from others on the scenario.
        against: The learner whose score is subtracted, likewise.
        seeds: How many seeds have a defined difference.
        difference: The mean over those seeds.
        low: The lower end of the interval.
        high: The upper end of the interval.
        better: The learner with the better score, if the interval excludes zero. It is never one
            that is below the accuracy floor.
        recorded: Whether either learner was recorded elsewhere, and so is scored on its log.
    """

    scenario: str
    metric: str
    learner: str
    against: str
    seeds: int
    difference: float
    low: float
    high: float
    better: str | None
    recorded: bool = False


class Comparison(tuple[Difference, ...]):
    """A tuple of differences between learners, which prints as a table."""

    def to_frame(self) -> "pd.DataFrame":
        """Convert it for pandas.

        Returns:
            A row for each difference, and a column for each of its attributes.
        """
        import pandas as pd

        return pd.DataFrame(map(asdict, self), columns=[field.name for field in fields(Difference)])

    def __repr__(self) -> str:
        return repr(self._table())

    def _repr_html_(self) -> str:
        return self._table().html()

    def _table(self) -> TextTable:
        names = [field.name for field in fields(Difference)]
        names = names if any(one.recorded for one in self) else names[:-1]
        return TextTable.of(names, ([getattr(one, name) for name in names] for one in self))


def compare(
    *results: Results, against: str | None = None, segmentation: str | None = None
) -> Comparison:
    """Subtract the scores of learners that ran on the same rows, with an interval for each.

    A learner that occurs more than once on a scenario is compared with itself. Settings that
    differ follow the names, as in `tree (label_delay=500)`.

    Args:
        *results: What `evaluate` returned, or outcomes.
        against: The learner to compare each other one with. By default every pair is compared.
        segmentation: That of the fairness metrics. By default it is the judged one.

    Returns:
        A difference for each scenario, pair of learners and metric that all of them have.

    Raises:
        InputError: If no two learners ran on the same scenario and seeds.

    Examples:
        >>> import fairstream_eval as fs
        >>> options = {"seeds": 1, "probe": False, "n_jobs": 1}
        >>> now = fs.evaluate("hoeffding-tree", "stationary", **options)
        >>> late = fs.evaluate("hoeffding-tree", "stationary", label_delay=500, **options)
        >>> fs.compare(now, late)[0].learner
        'hoeffding-tree (label_delay=500)'
    """
    outcomes = [outcome for result in results for outcome in outcomes_of(result)]
    names = [*(outcome.learner for outcome in outcomes), *_labels(outcomes)]
    if against is not None and against not in names:
        raise unknown("learner", against, names)
    comparison = Comparison(differences(outcomes, shared_criteria(outcomes, segmentation), against))
    if not comparison:
        raise InputError("a comparison needs two learners, run on the same scenario and seeds.")
    return comparison


def differences(
    outcomes: Outcomes, criteria: Sequence[Criterion], against: str | None = None
) -> Iterator[Difference]:
    """The same as `compare`, except that it yields nothing where there is nothing to compare."""
    labelled = [
        (replace(outcome, learner=label), against in (None, label, outcome.learner))
        for outcome, label in zip(outcomes, _labels(outcomes), strict=True)
    ]
    for (first, first_is_base), (second, second_is_base) in combinations(labelled, 2):
        if first.scenario != second.scenario or not (first_is_base or second_is_base):
            continue
        own, other = (second, first) if first_is_base else (first, second)
        pairs = [(a, b) for a in own.runs for b in other.runs if _same_rows(a, b)]
        for criterion in criteria if pairs else ():
            sides = zip((own, other), pairs[0], strict=True)
            if all(criterion.is_in(run.card) or criterion.cell(o, run.card) for o, run in sides):
                yield _difference(own, other, criterion, pairs)


def shared_criteria(outcomes: Outcomes, segmentation: str | None = None) -> list[Criterion]:
    """Those metrics that every run has, since results of separate calls may differ in them."""
    each = [scored_definitions([outcome]) for outcome in outcomes if outcome.runs]
    criteria = []
    for name in (name for name in (each[0] if each else ()) if all(name in own for own in each)):
        asked = None if isinstance(each[0][name], Measure) else segmentation
        # A segmentation that the user did not ask for may simply not have been scored.
        with suppress(InputError) if asked is None else nullcontext():
            criteria.append(Criterion.among(outcomes, name, asked))
    return criteria


def mean_and_margin(gaps: Sequence[float], tail: float = TAIL) -> tuple[float, float]:
    """The mean of paired differences, and Student's margin for this chance of error on one side."""
    mean = sum(gaps) / len(gaps) if gaps else math.nan
    return mean, student_margin(gaps, tail) if len(gaps) > 1 and math.isfinite(mean) else math.nan


def _labels(outcomes: Outcomes) -> list[str]:
    """Each learner's name, with whatever tells it from the others on its scenario."""
    labels = [outcome.learner for outcome in outcomes]
    for scenario in {outcome.scenario for outcome in outcomes}:
        rivals = [i for i, outcome in enumerate(outcomes) if outcome.scenario == scenario]
        for i, own in zip(rivals, differing_settings([outcomes[i] for i in rivals]), strict=True):
            labels[i] = with_values(labels[i], own)
        names = [labels[i] for i in rivals]
        for place, i in enumerate(rivals, 1):
            labels[i] += f" #{names[:place].count(labels[i])}" * (names.count(labels[i]) > 1)
    return labels


def _same_rows(first: Run, second: Run) -> bool:
    one, two = first.trace, second.trace
    columns = [(one.labels, two.labels), (one.groups, two.groups)]
    return first.seed == second.seed and all(np.array_equal(*pair) for pair in columns)


def _difference(
    own: Outcome, other: Outcome, criterion: Criterion, pairs: Iterable[tuple[Run, Run]]
) -> Difference:
    ours, theirs = criterion.values(own), criterion.values(other)
    pairs = [pair for pair in pairs if not math.isnan(ours[pair[0].seed] - theirs[pair[0].seed])]
    gaps = [ours[run.seed] - theirs[run.seed] for run, _ in pairs]
    mean, margin = mean_and_margin(gaps)
    low, high = mean - margin, mean + margin
    if not own.independent_seeds and math.isfinite(mean):
        low, high = _interval_from_blocks(criterion, pairs, gaps)
    winner = own if criterion.sign * mean < 0 else other
    # A learner that crashed at some seed has no loss, as the other seeds would flatter it.
    proven = (low > 0 or high < 0) and not math.isnan(criterion.loss(winner))
    names = own.scenario, criterion.name, own.learner, other.learner
    better = winner.learner if proven else None
    return Difference(*names, len(gaps), mean, low, high, better, own.recorded or other.recorded)


def _interval_from_blocks(
    criterion: Criterion, pairs: Sequence[tuple[Run, Run]], gaps: Sequence[float]
) -> tuple[float, float]:
    """The interval where all seeds reuse one table, so that its rows are the only sample."""
    definition = criterion.definition
    of_whole_runs = isinstance(definition, Measure) and "window" not in definition.segmentations
    if of_whole_runs or criterion.segmentation == "worst":
        return math.nan, math.nan
    with np.errstate(invalid="ignore"):  # A ratio may be infinite once some rows are left out.
        folds = np.array([_jackknife(criterion, a) - _jackknife(criterion, b) for a, b in pairs])
        # More seeds bring no more rows, so they shrink only the variance between the seeds.
        of_rows = (_FOLDS - 1) * folds.var(axis=1).mean()
    of_seeds = variance(gaps) / len(gaps) if len(gaps) > 1 else 0
    degrees = _FOLDS - 1
    if of_seeds and math.isfinite(of_rows):  # This is Welch and Satterthwaite's formula.
        parts = of_rows**2 / degrees + of_seeds**2 / (len(gaps) - 1)
        degrees = round((of_rows + of_seeds) ** 2 / parts)
    margin = t_quantile(TAIL, degrees) * math.sqrt(of_rows + of_seeds)
    # The margin is that of plain counts on the log. A probed or corrected score has errors of its
    # own, so the interval holds both.
    low, high = sorted([fmean(gaps), float(folds.mean())])
    return low - margin, high + margin


def _jackknife(criterion: Criterion, run: Run) -> Floats:
    """The plain score on the log, with each fold of its rows left out in turn.

    Blocks of about √n neighbouring rows are dealt to the folds in turn. So rows that depend on
    each other leave together, and every fold has its share of each phase.
    """
    card, trace, definition, n = run.card, run.trace, criterion.definition, len(run.trace)
    logged = "adaptive" if criterion.segmentation == "probed" else criterion.segmentation
    starts, stops = np.array([[trace.warmup], [n]])
    if cell := card.cells.get((criterion.name, logged)):
        starts, stops = cell.parts.starts, cell.parts.stops
    folds = np.arange(n) * _FOLDS * math.ceil(math.sqrt(n) / _FOLDS) // n % _FOLDS
    scores = []
    for fold in range(_FOLDS):
        rest = replace(trace, predictions=np.where(folds == fold, NO_PREDICTION, trace.predictions))
        if isinstance(definition, Measure):
            values = definition.estimator(rest, starts, stops)[0]
        else:
            before = tally_trace(rest, card.sides).before
            counts = before(stops - trace.warmup) - before(starts - trace.warmup)
            values = definition.shown(definition.plain(counts))
        scores.append(weighted_mean(values, stops - starts))
    return np.array(scores)


@dataclass(frozen=True, eq=False, repr=False)
class Ranks:
    """Learners ranked over scenarios, with the tests that Demšar (2006) recommends.

    Rank 1 is the best, and tied learners share the mean of their ranks. NaN is undefined.

    Attributes:
        metric: The name of the metric that ranks them.
        segmentation: The name of its segmentation.
        by_scenario: The ranks, with a row for each scenario and a column for each learner.
        mean_ranks: Each learner's mean rank, the best first.
        statistic: Friedman's chi-squared, corrected for ties.
        p_value: The chance of so large a statistic if all learners are alike.
        critical_difference: Nemenyi's, between two mean ranks, at the 5% level.
        labels: Each learner's name, with a mark if it is ranked on its log.
    """

    metric: str
    segmentation: str
    by_scenario: "pd.DataFrame"
    mean_ranks: dict[str, float]
    statistic: float
    p_value: float
    critical_difference: float
    labels: dict[str, str]

    @property
    def different(self) -> list[tuple[str, str]]:
        """The pairs of a better and a worse learner that both tests tell apart."""
        ranks = self.mean_ranks
        return [
            (better, worse)
            for better, worse in combinations(ranks, 2)
            if self.p_value < ALPHA and ranks[worse] - ranks[better] > self.critical_difference
        ]

    def to_frame(self) -> "pd.DataFrame":
        """Convert the mean ranks for pandas.

        Returns:
            The columns `learner` and `mean_rank`, with the best learner first.
        """
        import pandas as pd

        return pd.DataFrame(list(self.mean_ranks.items()), columns=["learner", "mean_rank"])

    def __repr__(self) -> str:
        tests = f"Friedman's chi-squared is {self.statistic:.2f}, with p = {self.p_value:.3g}."
        tests += f" Nemenyi's critical difference is {self.critical_difference:.2f}."
        if math.isnan(self.p_value):
            tests = "The tests need two scenarios or more, and scores that are not all tied."
        lines = [
            f"Mean ranks in {self.metric} ({self.segmentation}) over the scenarios. 1 is the best.",
            "A learner ranks last where it has no score or is below the accuracy floor.",
            *(f"{rank:6.2f}  {self.labels[name]!r}" for name, rank in self.mean_ranks.items()),
            tests,
            *(f"{better!r} is better than {worse!r}." for better, worse in self.different),
        ]
        return "\n".join(lines)


def rank_learners(outcomes: Outcomes, metric: Choice, segmentation: str | None) -> Ranks:
    """Rank the learners on each scenario by their mean score, and test the mean ranks."""
    import pandas as pd
    from scipy import stats

    criterion, grid = Criterion.among(outcomes, metric, segmentation), by_scenario(outcomes)
    losses = {name: {k: criterion.loss(o) for k, o in row.items()} for name, row in grid.items()}
    ranks = pd.DataFrame(losses).T.rank(axis=1, na_option="bottom")
    n, k = ranks.shape
    if k < 2:
        raise InputError("ranks need two learners of different names.")
    centred = ranks.to_numpy() - (k + 1) / 2

    def chi_squared(*columns: Floats, axis: int) -> Floats:
        """Friedman's statistic, corrected for ties. SciPy's own refuses two learners."""
        return (k - 1) * np.square(np.sum(columns, axis)).sum(axis=0) / np.square(centred).sum()

    statistic = p_value = math.nan
    if n > 1 and centred.any():
        # The chi-squared approximation needs more scenarios than a paper has, so the ranks within
        # each scenario are shuffled: in every way, or in a fixed sample of ways.
        test = stats.permutation_test(centred.T, chi_squared, random_state=0, **_SHUFFLING)
        statistic, p_value = float(test.statistic), float(test.pvalue)
    quantile = stats.studentized_range.ppf(1 - ALPHA, k, math.inf)
    return Ranks(
        metric=criterion.name,
        segmentation=criterion.segmentation,
        by_scenario=ranks,
        mean_ranks={str(k): rank for k, rank in ranks.mean().sort_values(kind="stable").items()},
        statistic=statistic,
        p_value=p_value,
        critical_difference=float(quantile * math.sqrt(k * (k + 1) / (12 * n))),
        labels=display_names(outcomes),
    )
