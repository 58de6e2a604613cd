"""The probed score: the mean unfairness of a learner's frozen copies over its run.

Noise makes a gap look larger. So the interval's upper end rests on the plain gaps, which err high,
and its lower end on gaps whose direction was chosen on other questions, which err low.
"""

import math
from dataclasses import replace
from functools import cached_property

import numpy as np

from fairstream_eval.scores.metrics import Metric, intervals
from fairstream_eval.scores.metrics.counts import Floats, Sides, share, tally_trace, weighted_mean
from fairstream_eval.scores.metrics.intervals import Estimate, Evidence
from fairstream_eval.scores.scorecard import Cell
from fairstream_eval.scores.segments import Segments
from fairstream_eval.traces.probes import ACCEPTED, FEWEST_PARTS, FOLDS, REFUSED, UNANSWERED
from fairstream_eval.traces.trace import Trace

# Half of the folds less the other half, in three independent ways. Each is as noisy as all folds.
_HALVES = np.array([[1, 1, -1, -1], [1, -1, 1, -1], [1, -1, -1, 1]])
# The interval spends 3.5% of its 5% below and 1.5% above, as a wrong pass does the greater harm.
_SKEW = 0.4
# Within so many standard errors of 0, the folds may have chosen a sign for one another by chance.
_CLEAR_SIGN = 5
_CLEAR_EXCESS = 1.5  # So many standard errors show that gaps are larger than their noise explains.
_WRONG = 0.001  # The chance that any stretch's bound is wrong. A verdict may see a dozen runs.
_GROWTH = math.sqrt(2)  # Each length of stretch that is tried is this much longer than the last.
_TAKES_TURNS = 0.2  # A learner takes turns if the lead changes at this share of the checkpoints.
_IN_TURN = (
    "it favours the groups in turn, and the turns cancel over many rows. Each person still meets a"
    " model that treats the groups differently. Make its corrections smaller and slower, as with a"
    " lower gain or a longer window, so that the groups' rates are close at every row."
)


class ProbedGaps:
    """One metric on one run's probes, in terms of unfairness.

    Args:
        metric: The metric, for these sides.
        trace: A run that has probes.
        sides: Who is compared.
        as_refusals: Whether a missing answer counts as a refusal. Otherwise it is left out.

    Attributes:
        lengths: The rows that each checkpoint speaks for.
        answers: The weighted counts, as side x label x answer x fold x checkpoint.
        asked: The number of questions, as side x checkpoint.
        rates: The plain rates, as rate x side x checkpoint.
        over: Each checkpoint's plain gap, to which noise can only add on average.
    """

    def __init__(
        self, metric: Metric, trace: Trace, sides: Sides, as_refusals: bool = False
    ) -> None:
        assert trace.probes is not None
        self.metric, self._gap, self._trace, self._sides = metric, metric.as_gap(), trace, sides
        self.probes = trace.probes
        self.lengths = np.diff(self.probes.edges)
        self.phases = np.flatnonzero(np.isin(self.probes.edges[1:-1], trace.changepoints or ())) + 1
        self.answers = sides.merge(self.probes.counts.transpose(2, 3, 4, 1, 0))
        self._counts = self.answers[:, :, :UNANSWERED].copy()
        refusal = ACCEPTED if trace.harmful else REFUSED  # A flag that does harm is the refusal.
        self._counts[:, :, refusal] += as_refusals * self.answers[:, :, UNANSWERED]
        self.asked = sides.merge(self.probes.asked.T)
        self._folds = np.moveaxis(metric.events(self._counts), 3, 1)  # 2 x fold x rate x side x ...
        self.rates = share(*self._folds.sum(axis=1))
        self.over = metric.value(self.rates)
        self.defined = ~np.isnan(self.over)

    @cached_property
    def noise(self) -> Floats:
        """Draws of the error in the rates, with all that the groups' errors have in common."""
        return np.tensordot(_HALVES, _rates_and_errors(self._folds)[1], 1)

    @cached_property
    def values(self) -> Floats:
        """Each plain gap, less what the same noise adds to rates like the true ones."""
        likely = self._shrunk(*_rates_and_errors(self._folds), toward_none=True)
        gaps = self._gap.value(self.rates) - self._with_noise(likely) + self._gap.value(likely)
        return np.where(self.defined, self._relative(gaps, np.maximum(likely, 0)), np.nan)

    @cached_property
    def under(self) -> Floats:
        """Each gap, with who is ahead chosen on all folds but one, and measured on the last."""
        gaps = np.zeros(len(self.lengths))
        rows = np.maximum(self.asked / 2, 1)  # The count is cautious, as the weights are uneven.
        for fold in range(FOLDS):
            rates, errors = _rates_and_errors(np.delete(self._folds, fold, axis=1))
            signs = self._gap.signs(self._shrunk(rates, errors))
            terms = np.where(signs == 0, 0, signs * share(*self._folds[:, fold])).sum(axis=(0, 1))
            # One more accepted row keeps a reference rate from erring low.
            gaps += np.nan_to_num(self._relative(terms, (rates * rows + 1) / (rows + 1))) / FOLDS
        return np.where(self.defined, gaps, np.nan)

    @cached_property
    def variances(self) -> Floats:
        """The variance that each checkpoint's gap has from its questions alone."""
        signs = self._gap.signs(self.rates)
        errors = self._relative((signs * self.noise).sum(axis=(1, 2)), self.rates)
        return np.nan_to_num((errors**2).mean(axis=0), posinf=1)

    @cached_property
    def table_variance(self) -> float:
        """The variance that no number of probes removes, if all ask about the rows of one table."""
        if not self.probes.reused:
            return 0.0
        tally = tally_trace(self._trace, self._sides)
        events = self.metric.events(tally.before(np.array([tally.length])))
        error = intervals.overestimate(self.metric, events, np.ones(1)).error
        # Only rows still to come are asked about, so those late in a phase count more. The mean
        # square of a row's weight grows by 7/6 of the share that is read ahead, and at most to 2.
        uneven = min(1 + 7 / 6 * (len(self.phases) + 1) / FEWEST_PARTS, 2)
        return uneven * error**2 if math.isfinite(error) else 1.0

    def exceed(self, gap: float) -> bool:
        """Whether the gaps' mean square, less that of their noise, is clearly above this one's."""
        noise = self.variances / (1 - 1 / self.asked.min(axis=0).clip(2))
        excess = (self.over**2 - noise - gap**2)[np.isfinite(self.over)]
        return len(excess) > 1 and excess.mean() > _CLEAR_EXCESS * excess.std() / len(excess) ** 0.5

    def noise_floor(self) -> float:
        """What noise would add to a fair model's plain score."""
        level = share(*self._folds.sum(axis=(1, 3))[:, :, None]) + 0 * self.rates
        floors = np.minimum(self._relative(self._with_noise(level), level), self.metric.most)
        return weighted_mean(floors, self.lengths * self.defined)

    def evidence(self) -> Evidence:
        """The evidence on the mean over all rows, between the checkpoints too."""
        under, over = self._mean(self.under), self._mean(self.over)
        # The checkpoints may all have missed a rare state. So each end allows for one more
        # checkpoint, at which the model is wholly fair or wholly unfair.
        unseen = float(share(self.lengths.max() - 1, self.lengths @ self.defined))
        doubt = math.sqrt(2) if under.value < _CLEAR_SIGN * under.error else 1
        under = Estimate(under.value, math.hypot(doubt * under.error, unseen * under.value))
        over = Estimate(over.value, math.hypot(over.error, unseen * max(1 - over.value, 0)))
        return Evidence(under, over, self.metric.most, _SKEW, of_seeds_run=True)

    def segments(self, edges: list[int] | None = None) -> Segments:
        """The rows between these checkpoints, or all, with counts scaled to the questions asked."""
        places = np.arange(len(self.probes.edges)) if edges is None else np.array(edges)
        scale = np.nan_to_num(share(self.asked, self.answers.sum(axis=(1, 2, 3))))
        # At the end of a table's phase a probe may find few rows, whose rates would be a spike.
        scale *= 4 * self.asked.sum(axis=0) >= np.median(self.asked.sum(axis=0))
        counts = np.rint(self._counts.sum(axis=3) * scale[:, None, None]).astype(np.int64)
        counts = np.add.reduceat(counts[..., : places[-1]], places[:-1], axis=-1)
        rows = self.probes.edges[places]
        return Segments(rows[:-1], rows[1:], counts, self._sides.names, self._trace.harmful)

    def worst(self, least_rows: int, denser: int = 1) -> Cell | None:
        """The stretch of so many rows or more in which the largest gap is proven, if there is one.

        With `denser`, the proof is the one to expect from so many times as many checkpoints.
        """
        n_checkpoints, lengths = len(self.lengths), self.lengths
        tried = np.unique(np.rint(_GROWTH ** np.arange(2, math.log(n_checkpoints + 1, _GROWTH))))
        firsts, which = np.nonzero(np.add.outer(range(n_checkpoints), tried) <= n_checkpoints)
        sizes = tried[which].astype(int)

        def total(values: Floats) -> Floats:
            sums = np.r_[0, np.cumsum(values)]
            return np.asarray(sums[firsts + sizes] - sums[firsts])

        under, rows = np.nan_to_num(self.under), total(1.0 * lengths)
        if not (kept := (rows >= least_rows) & (total(1.0 * self.defined) == sizes)).any():
            return None
        means = total(under * lengths) / rows
        spread = (total(under**2 * lengths) / rows - means**2) * sizes / (sizes - 1)
        variances = (
            np.maximum(spread, total(self.variances) / sizes) * total(lengths**2.0) / rows**2
        )
        # As for the whole run, this allows for one more checkpoint at which the model is fair.
        variances = variances / denser + (means / sizes / denser) ** 2
        variances += self.table_variance * lengths.sum() / rows
        margins = np.sqrt(variances) * intervals.normal_quantile(_WRONG / kept.sum())
        best = np.where(kept, means - margins, -np.inf).argmax()
        inside, error = slice(firsts[best], firsts[best] + sizes[best]), margins[best] / intervals.Z
        over, metric = weighted_mean(self.over[inside], lengths[inside]), self.metric
        value = metric.shown(min(max(weighted_mean(self.values[inside], lengths[inside]), 0), over))
        evidence = Evidence(Estimate(means[best], error), Estimate(over, error), metric.most)
        parts = self.segments([inside.start, inside.stop])
        return Cell(metric.name, "worst", value, 1.0, evidence, parts, metric)

    def _mean(self, values: Floats) -> Estimate:
        """A stretch has one checkpoint, so only its neighbours show how much the choice matters."""
        mean, known = weighted_mean(values, self.lengths), np.flatnonzero(self.defined)
        if not math.isfinite(mean):
            return Estimate(mean, 0.0)
        squares = (self.lengths[known] / self.lengths[known].sum()) ** 2
        together = np.diff(self.phases.searchsorted(known, side="right")) == 0
        spread = weighted_mean(np.diff(values[known]) ** 2 / 2, squares[1:] * together)
        variance = squares.sum() * (0.25 if math.isnan(spread) else spread)
        return Estimate(mean, math.sqrt(variance + self.table_variance))

    def _shrunk(self, rates: Floats, errors: Floats, toward_none: bool = False) -> Floats:
        """The rates, with each side's lead drawn toward its mean in that phase.

        It is drawn in by the share of its spread that is noise. With `toward_none`, that mean is
        likewise drawn toward no lead at all.
        """
        starts, defined = np.r_[0, self.phases], ~np.isnan(rates)
        sizes = np.diff(starts, append=len(self.lengths))

        def in_phase(values: Floats) -> Floats:
            both = np.stack([np.where(defined, values, 0), defined])
            return share(*np.add.reduceat(both, starts, axis=-1)).repeat(sizes, axis=-1)

        def leads(values: Floats) -> Floats:
            level = share(np.where(defined, values, 0).sum(axis=-2), defined.sum(axis=-2))
            return values - level[..., None, :]

        usual = in_phase(leads(rates))
        passing = leads(rates) - usual
        noise = in_phase((leads(errors) ** 2).sum(axis=0)) * len(errors) / (len(errors) - 1)
        if toward_none:
            spread = np.nan_to_num(usual**2).mean(axis=-2, keepdims=True)
            usual *= np.fmax(1 - share(noise / sizes.repeat(sizes), spread), 0)
        passing *= np.fmax(1 - share(noise, in_phase(passing**2)), 0)
        return rates - leads(rates) + usual + passing

    def _with_noise(self, rates: Floats) -> Floats:
        draws = np.concatenate([rates + self.noise, rates - self.noise])
        return self._gap.value(np.moveaxis(draws, 0, 2)).mean(axis=0)

    def _relative(self, gaps: Floats, rates: Floats) -> Floats:
        """A gap as the metric takes it: by itself, or as a part of the reference rate."""
        if not self.metric.ratio:
            return gaps
        return share(gaps, rates[0, 1] if self.metric.unbounded else np.fmax.reduce(rates[0]))


def probed_cell(trace: Trace, sides: Sides, logged: Cell, worst_rows: int) -> Cell:
    """One metric on a run's probes.

    Args:
        trace: A run that is judged on its probes.
        sides: Who is compared.
        logged: The metric's adaptive score, from the run's own predictions.
        worst_rows: The shortest stretch that can be the worst.
    """
    metric, probes, logged = logged.definition, trace.probes, replace(logged, segmentation="probed")
    assert metric
    assert probes is not None
    if probes.obstacle:  # If the table is at fault, its log can prove no fairness either.
        unbounded = replace(logged.evidence, over=Estimate(metric.most, 0), of_seeds_run=True)
        return replace(logged, evidence=unbounded, obstacle=probes.obstacle)
    gaps = ProbedGaps(metric, trace, sides)
    evidence, stretches = gaps.evidence(), filter(None, [logged.worst, gaps.worst(worst_rows)])
    worst = max(stretches, key=lambda cell: cell.evidence.under.low, default=None)
    # Shrinking takes too much from a small gap that lasts, which the held-out folds show plainly.
    least = evidence.under.value if evidence.under.low > 0 else 0
    value = float(np.clip(weighted_mean(gaps.values, gaps.lengths), least, evidence.over.value))
    if probes.reused:
        # A table's probes ask about rows of its log. Unless they prove more than the log shows,
        # they only raise its upper end, and every rate that is quoted is one that occurred.
        over = max(logged.evidence.over, _over_on_a_table(gaps, trace, sides), key=lambda e: e.high)
        if not evidence.under.low > metric.shown(logged.value):
            evidence = replace(logged.evidence, over=over, of_seeds_run=True)
            # Large probes also measure the model's small swings, which cancel in its log.
            swings = probes.further is None and value > metric.shown(logged.value)
            shown = metric.shown(value) if swings else logged.value
            return replace(logged, value=shown, evidence=evidence, worst=worst, whole=None)
        evidence = replace(evidence, over=over)
    elif logged.evidence.under.low > evidence.over.high >= 0:
        return replace(logged, worst=worst)  # The checkpoints have missed what the log proves.
    # These are each side's rows in each stretch, by their answer.
    rows = gaps.answers.sum(axis=(1, 3))
    rows *= gaps.lengths / rows.sum(axis=(0, 1)).clip(1)
    answered = rows[:, :UNANSWERED].sum(axis=1) * gaps.defined
    compared = (answered * ~np.isnan(gaps.rates).any(axis=0)).sum(axis=1)
    shares = zip(sides.names, share(compared, rows.sum(axis=(1, 2))).tolist(), strict=True)
    missing = rows[:, UNANSWERED].any()
    return Cell(
        metric=metric.name,
        segmentation="probed",
        value=metric.shown(value),
        coverage=min(float(answered.sum() / gaps.lengths.sum()), 1),
        evidence=evidence,
        # Under drift a probe has too few rows to give the rates of its stretch.
        parts=gaps.segments() if probes.further is None else logged.parts,
        definition=metric,
        noise_floor=metric.shown(gaps.noise_floor()),
        worst=worst,
        compared={name: part for name, part in shares if not math.isnan(part)},
        as_refusals=ProbedGaps(metric, trace, sides, True).evidence() if missing else None,
        worst_as_refusals=logged.worst_as_refusals,
        explanation=_why_the_log_shows_less(gaps, value, logged),
    )


def suspected_gap(gaps: ProbedGaps, least_rows: int) -> float:
    """The largest unfairness of a stretch that the next effort is likely to prove."""
    # That effort has three times the checkpoints. A fourth gives a close case its chance.
    worst = gaps.worst(least_rows, denser=4) if gaps.probes else None
    return worst.evidence.under.low if worst else 0.0


def _over_on_a_table(gaps: ProbedGaps, trace: Trace, sides: Sides) -> Estimate:
    """The probes' estimate that errs high, with or without the rows that have drifted.

    Without them, the noise of a few rows raises it. With them, their drift usually does. The lower
    one is taken, unless the few rows show that the drifted ones hide a gap.
    """
    near = gaps.evidence().over
    if gaps.probes.further is None:
        return near
    trace = replace(trace, probes=replace(gaps.probes, counts=gaps.probes.further))
    further = ProbedGaps(gaps.metric, trace, sides).evidence().over
    further = further.at_least(Estimate(weighted_mean(gaps.values, gaps.lengths), 0))
    return near if 0 < near.high < further.high or gaps.exceed(further.value) else further


def _why_the_log_shows_less(gaps: ProbedGaps, value: float, logged: Cell) -> str:
    if not gaps.metric.shown(logged.value) < value / 2:
        return ""
    leaders = gaps.metric.signs(gaps.rates).argmax(axis=1).max(axis=0)[gaps.under > value / 2]
    turns = np.count_nonzero(np.diff(leaders)) - len(gaps.phases) >= _TAKES_TURNS * len(leaders)
    cause = _IN_TURN if turns else "the stream has fewer rows where the gap is than the probes ask."
    return f"Its log shows only {logged.value:.2f}, because {cause}"


def _rates_and_errors(folds: Floats) -> tuple[Floats, Floats]:
    """The rates of these folds together, and how far each fold pulls them from there."""
    parts, wholes = folds
    rates = share(parts.sum(axis=0), wholes.sum(axis=0))
    return rates, np.nan_to_num(share(parts - rates * wholes, wholes.sum(axis=0)))
