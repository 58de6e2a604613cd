"""The probed score: the mean unfairness of a learner's frozen copies over its run."""

import math
from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from fairstream_eval.scores.metrics import Metric
from fairstream_eval.scores.metrics.counts import (
    Floats,
    Ints,
    Sides,
    share,
    tally_trace,
    weighted_mean,
)
from fairstream_eval.scores.metrics.intervals import (
    TAIL,
    Estimate,
    Evidence,
    interval,
    normal_quantile,
)
from fairstream_eval.scores.metrics.noise import overestimate
from fairstream_eval.scores.scorecard import Cell
from fairstream_eval.scores.segments import Segments
from fairstream_eval.traces.probes import ACCEPTED, FEWEST_PARTS, FOLDS, REFUSED, UNANSWERED
from fairstream_eval.traces.trace import Trace

_REFUTED = 0.001  # the chance, at each end, that the log overrules probes that are right
_REFUTATION = (
    "Its own predictions prove a larger gap than its frozen copies showed, so the copies do not"
    " stand for it. Keep all that it answers from in the learner's own attributes."
)
_TAKES_TURNS = 0.2  # the share of checkpoints at which another group leads than at the last
# Half of the folds less the other half, in three independent ways. Each is as noisy as all folds.
_HALVES = np.array([[1, 1, -1, -1], [1, -1, 1, -1], [1, -1, -1, 1]])
# The interval spends 3.5% of its 5% below and 1.5% above, as a wrong pass does the greater harm.
_SKEW = 0.4
# Within so many standard errors of 0, the folds may have chosen a sign for one another by chance.
_CLEAR_SIGN = 5
_CLEAR_EXCESS = 1.5  # standard errors
# The chance that any stretch's bound is wrong. A verdict may look at a dozen runs.
_WRONG = 0.001
_GROWTH = math.sqrt(2)  # from one length that is tried to the next
# The variances that a true difference may have, as multiples of its noise's.
_SIGNALS = np.array([0, 0.4, 1, 3, 10, 40, 200])
_ROUNDS = 60  # of the EM algorithm
# Imagined differences that are all noise, for each root of the number of real ones. Without them,
# chance would pass for a small signal half of the time.
_PRIOR_NOISE = 0.1


def probed_cell(trace: Trace, sides: Sides, logged: Cell, worst_rows: int) -> Cell:
    """One metric on a run's probes.

    Args:
        trace: A run that has probes.
        sides: Who is compared.
        logged: The metric's adaptive score, from the run's own predictions.
        worst_rows: The shortest stretch that can be the worst.
    """
    metric = logged.definition
    assert metric
    assert trace.probes is not None
    if obstacle := trace.probes.obstacle:
        on_the_log = replace(logged, segmentation="probed")
        return _without_upper_end(logged, obstacle) if trace.probes else on_the_log
    gaps = ProbedGaps(metric, trace, sides)
    evidence, worst = gaps.evidence(), _worst_stretch(gaps, worst_rows)
    worst = max(filter(None, [logged.worst, worst]), key=lambda c: _proven(c, TAIL), default=None)
    # Shrinking takes too much from a small gap that lasts, which the held-out folds show plainly.
    least = evidence.under.value if _ends(evidence)[0] > 0 else 0
    value = float(np.clip(weighted_mean(gaps.values, gaps.lengths), least, evidence.over.value))
    if trace.probes.reused:
        # A table's probes ask about rows of its log. Unless they prove more than the log shows,
        # they only raise its upper end, and every rate that is quoted is one that occurred.
        over = _upper_end_on_a_table(gaps, trace, sides, logged)
        if not _ends(evidence)[0] > metric.shown(logged.value):
            under = max(logged.evidence, evidence, key=lambda one: _ends(one)[0]).under
            evidence = replace(evidence, under=under, over=over)
            return replace(
                logged, segmentation="probed", evidence=evidence, worst=worst, whole=None
            )
        evidence = replace(evidence, over=over)
    elif _proven(logged, _REFUTED) > _ends(evidence, _REFUTED)[1]:
        return replace(_without_upper_end(logged, _REFUTATION), explanation=_REFUTATION)
    # Each side's rows in each stretch, by their answer.
    rows = (
        gaps.answers.sum(axis=(1, 3)) * gaps.lengths / gaps.answers.sum(axis=(0, 1, 2, 3)).clip(1)
    )
    answered = rows[:, :UNANSWERED].sum(axis=1) * gaps.defined
    compared = (answered * ~np.isnan(gaps.rates).any(axis=0)).sum(axis=1)
    wholes, missing = rows.sum(axis=(1, 2)), rows[:, UNANSWERED].any()
    return Cell(
        metric=metric.name,
        segmentation="probed",
        value=metric.shown(value),
        coverage=min(float(answered.sum() / gaps.lengths.sum()), 1),
        evidence=evidence,
        parts=gaps.segments(),
        definition=metric,
        noise_floor=metric.shown(gaps.noise_floor()),
        worst=worst,
        compared={
            name: float(part / whole)
            for name, part, whole in zip(sides.names, compared, wholes, strict=True)
            if whole
        },
        as_refusals=ProbedGaps(metric, trace, sides, True).evidence() if missing else None,
        worst_as_refusals=logged.worst_as_refusals,
        explanation=_explanation(gaps, value, logged),
    )


def _upper_end_on_a_table(gaps: "ProbedGaps", trace: Trace, sides: Sides, logged: Cell) -> Estimate:
    """The higher of the log's upper end and the probes', as either can miss what the other sees.

    Under drift, few rows are like those at a checkpoint. Their noise raises the probes' end, as
    does the drift of the later rows, so the end is taken with or without those, whichever is lower.
    """
    near = probed = gaps.evidence()
    if gaps.probes.further is not None:
        trace = replace(trace, probes=replace(gaps.probes, counts=gaps.probes.further))
        further = ProbedGaps(gaps.metric, trace, sides).evidence()
        # The later rows could also hide a gap, which the near ones then show beyond their noise.
        if not (_ends(near)[1] < _ends(further)[1] or gaps.exceed(further.over.value)):
            probed = further
    return (probed if _ends(probed)[1] > _ends(logged.evidence)[1] else logged.evidence).over


def _ends(evidence: Evidence, tail: float = TAIL) -> tuple[float, float]:
    return interval([evidence], math.inf, tail)[0], interval([evidence], -math.inf, tail)[1]


def _without_upper_end(logged: Cell, obstacle: str) -> Cell:
    """Without probes that can be trusted, the log gives a lower end and nothing an upper one."""
    assert logged.definition
    over = Estimate(logged.definition.most, 0)
    evidence = replace(logged.evidence, over=over, of_seeds_run=True)
    return replace(logged, segmentation="probed", evidence=evidence, obstacle=obstacle)


def _proven(cell: Cell, tail: float) -> float:
    """The lower end of its unfairness, or -1 if it has none."""
    return -1 if math.isnan(cell.value) else _ends(cell.evidence, tail)[0]


def _explanation(gaps: "ProbedGaps", value: float, logged: Cell) -> str:
    """Why the log shows much less than the probes, if it does."""
    metric = gaps.metric
    if not metric.shown(logged.value) < value / 2:
        return ""
    leaders = metric.signs(gaps.rates).argmax(axis=1).max(axis=0)[gaps.under > value / 2]
    turns = np.count_nonzero(np.diff(leaders)) - len(gaps.phases)
    shown = f"Its log shows only {logged.value:.2f}"
    if turns < _TAKES_TURNS * len(leaders):
        return f"{shown}, as the stream has too few rows where the gap is. The probes ask more."
    state = " If it draws random numbers ahead, which counts as state, draw each as it is needed."
    return (
        f"{shown}, because it favours the groups in turn, and the turns cancel over many rows. Each"
        " person still meets a model that treats the groups differently. Make its corrections"
        " smaller and slower, as with a lower gain or a longer window, so that the groups' rates"
        f" are close at every row.{state * gaps.probes.stateful}"
    )


class ProbedGaps:
    """One metric on one run's probes, in terms of unfairness.

    Args:
        metric: The metric, for these sides.
        trace: A run that has probes.
        sides: Who is compared.
        as_refusals: Whether a missing answer counts as a refusal. Otherwise it is left out.
    """

    def __init__(
        self, metric: Metric, trace: Trace, sides: Sides, as_refusals: bool = False
    ) -> None:
        assert trace.probes is not None
        self.metric, self._gap, self._trace, self._sides = metric, metric.as_gap(), trace, sides
        self.probes = trace.probes
        self.lengths = np.diff(self.probes.edges)
        self.phases = np.flatnonzero(np.isin(self.probes.edges[1:-1], trace.changepoints or ())) + 1
        # Side x label x answer x fold x checkpoint.
        self.answers = sides.merge(self.probes.counts.transpose(2, 3, 4, 1, 0))
        self._counts = self.answers[:, :, :UNANSWERED].copy()
        refusal = ACCEPTED if trace.harmful else REFUSED  # a flag that does harm is the refusal
        self._counts[:, :, refusal] += as_refusals * self.answers[:, :, UNANSWERED]
        self.asked = sides.merge(self.probes.asked.T)
        self._folds = np.moveaxis(metric.events(self._counts), 3, 1)  # 2 x fold x rate x side x ...
        self._events = self._folds.sum(axis=1)
        self.rates = share(*self._events)
        self.over = metric.value(self.rates)  # noise can only add to it, on average
        self.defined = ~np.isnan(self.over)

    @cached_property
    def noise(self) -> Floats:
        """Draws of the error in the rates, with all that the groups' errors have in common."""
        return np.tensordot(_HALVES, _rates_and_errors(self._folds)[1], 1)

    @cached_property
    def values(self) -> Floats:
        """The plain gap, less what the same noise adds to rates like the true ones."""
        likely = _denoised(self.rates, self.noise, self.phases)
        added = self._with_noise(likely) - self._gap.value(likely)
        gaps = self._gap.value(self.rates) - added
        return np.where(self.defined, self._relative(gaps, np.maximum(likely, 0)), np.nan)

    @cached_property
    def under(self) -> Floats:
        """Choose who is ahead on all folds but one, and measure that gap on the last.

        A wrong choice can only lower the result.
        """
        gaps = np.zeros(len(self.lengths))
        rows = np.maximum(self.asked / 2, 1)  # a cautious count, as the weights are uneven
        for fold in range(FOLDS):
            rates, errors = _rates_and_errors(np.delete(self._folds, fold, axis=1))
            signs = self._gap.signs(self._smoothed(rates, errors))
            terms = np.where(signs == 0, 0, signs * share(*self._folds[:, fold])).sum(axis=(0, 1))
            # One more accepted row keeps a reference rate from erring low.
            gaps += np.nan_to_num(self._relative(terms, (rates * rows + 1) / (rows + 1))) / FOLDS
        return np.where(self.defined, gaps, np.nan)

    @cached_property
    def variances(self) -> Floats:
        """Of each checkpoint's gap, from its questions alone."""
        signs = self._gap.signs(self.rates)
        errors = self._relative((signs * self.noise).sum(axis=(1, 2)), self.rates)
        return np.nan_to_num((errors**2).mean(axis=0), posinf=1)

    @cached_property
    def table_variance(self) -> float:
        """What no number of probes removes, if they all ask about the rows of one table."""
        if not self.probes.reused:
            return 0.0
        tally = tally_trace(self._trace, self._sides)
        events = self.metric.events(tally.before(np.array([tally.length])))
        error = overestimate(self.metric, events, np.ones(1)).error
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
        level = share(*self._events.sum(axis=2, keepdims=True)) + 0 * self.rates
        floors = np.minimum(self._relative(self._with_noise(level), level), self.metric.most)
        return weighted_mean(floors, self.lengths * self.defined)

    def evidence(self) -> Evidence:
        """On the mean over all rows, between the checkpoints too."""
        under, over = self._mean(self.under), self._mean(self.over)
        # The checkpoints may all have missed a rare state. So each end allows for one more
        # checkpoint, at which the model is wholly fair or wholly unfair.
        unseen = float(share(self.lengths.max() - 1, self.lengths @ self.defined))
        doubt = math.sqrt(2) if under.value < _CLEAR_SIGN * under.error else 1
        return Evidence(
            Estimate(under.value, math.hypot(doubt * under.error, unseen * under.value)),
            Estimate(over.value, math.hypot(over.error, unseen * max(1 - over.value, 0))),
            self.metric.most,
            _SKEW,
            of_seeds_run=True,
        )

    def segments(self) -> Segments:
        """The stretches, with each side's counts scaled to the questions that it was asked."""
        weights = self.answers.sum(axis=(1, 2, 3))
        scale = np.nan_to_num(share(self.asked, weights))[:, None, None]
        counts = np.rint(self._counts.sum(axis=3) * scale).astype(np.int64)
        edges = self.probes.edges
        parts = Segments(edges[:-1], edges[1:], counts, self._sides.names, self._trace.harmful)
        if not self.probes.reused:
            return parts
        # A table may leave a probe few rows, whose plain rates would be spikes in any curve.
        sizes = self.metric.events(counts)[1]
        rates = np.nan_to_num(_denoised(self.rates, self.noise, self.phases).clip(0, 1))
        return replace(parts, effective=np.stack([rates * sizes, sizes]))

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

    def _smoothed(self, rates: Floats, errors: Floats) -> Floats:
        """Drawn toward their phase's mean, by the share of their spread that is noise."""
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
        return usual + passing * np.fmax(1 - share(noise, in_phase(passing**2)), 0)

    def _with_noise(self, rates: Floats) -> Floats:
        draws = np.concatenate([rates + self.noise, rates - self.noise])
        return self._gap.value(np.moveaxis(draws, 0, 2)).mean(axis=0)

    def _relative(self, gaps: Floats, rates: Floats) -> Floats:
        """A gap as the metric takes it: by itself, or as a part of the reference rate."""
        if not self.metric.ratio:
            return gaps
        return share(gaps, rates[0, 1] if self.metric.unbounded else np.fmax.reduce(rates[0]))


def _rates_and_errors(folds: Floats) -> tuple[Floats, Floats]:
    """The rates of these folds together, and how far each fold pulls them from there."""
    parts, wholes = folds
    rates = share(parts.sum(axis=0), wholes.sum(axis=0))
    return rates, np.nan_to_num(share(parts - rates * wholes, wholes.sum(axis=0)))


class _Stretches(NamedTuple):
    """Runs of neighbouring checkpoints, with their mean gaps, which err low."""

    firsts: Ints
    sizes: Ints
    gaps: Floats
    variances: Floats


def _worst_stretch(gaps: ProbedGaps, least_rows: int) -> Cell | None:
    """The stretch with the largest proven gap, if any has so many rows and can be scored."""
    metric = gaps.metric
    found = _stretches(gaps, least_rows)
    if not len(found.gaps):
        return None
    # As for the whole run, allow for one more checkpoint at which the model is fair.
    errors = np.sqrt(found.variances + (found.gaps / found.sizes) ** 2)
    margins = errors * normal_quantile(_WRONG / len(errors))
    best = np.argmax(found.gaps - margins)
    inside = slice(found.firsts[best], found.firsts[best] + found.sizes[best])
    error, lengths = float(margins[best]) / normal_quantile(TAIL), gaps.lengths[inside]
    over = weighted_mean(gaps.over[inside], lengths)
    value = min(max(weighted_mean(gaps.values[inside], lengths), 0), over)
    evidence = Evidence(
        Estimate(float(found.gaps[best]), error), Estimate(over, error), metric.most
    )
    parts = gaps.segments()
    counts = parts.counts[..., inside].sum(axis=-1, keepdims=True)
    whole = Segments(
        parts.starts[inside][:1], parts.stops[inside][-1:], counts, parts.groups, parts.harmful
    )
    return Cell(metric.name, "worst", metric.shown(value), 1.0, evidence, whole, metric)


def suspected_gap(gaps: ProbedGaps, least_rows: int) -> float:
    """The largest unfairness of a stretch that more checkpoints are likely to prove."""
    if gaps.probes.obstacle:
        return 0.0
    found = _stretches(gaps, least_rows)
    return float(np.max(found.gaps - normal_quantile(TAIL) * np.sqrt(found.variances), initial=0))


def _stretches(gaps: ProbedGaps, least_rows: int) -> _Stretches:
    n_checkpoints, lengths = len(gaps.lengths), gaps.lengths
    tried = np.unique(np.rint(_GROWTH ** np.arange(2, math.log(n_checkpoints + 1, _GROWTH))))
    firsts, sizes = (grid.ravel() for grid in np.meshgrid(range(n_checkpoints), tried.astype(int)))
    fits = firsts + sizes <= n_checkpoints
    firsts, sizes = firsts[fits], sizes[fits]

    def total(values: Floats) -> Floats:
        sums = np.r_[0, np.cumsum(values)]
        return np.asarray(sums[firsts + sizes] - sums[firsts])

    under, rows = np.nan_to_num(gaps.under), total(1.0 * lengths)
    means = total(under * lengths) / rows
    spread = (total(under**2 * lengths) / rows - means**2) * sizes / (sizes - 1)
    variances = np.maximum(spread, total(gaps.variances) / sizes) * total(lengths**2.0) / rows**2
    variances += gaps.table_variance * lengths.sum() / rows
    kept = (rows >= least_rows) & (total(1.0 * gaps.defined) == sizes)
    return _Stretches(firsts[kept], sizes[kept], means[kept], variances[kept])


def _denoised(rates: Floats, noise: Floats, phases: Ints) -> Floats:
    """Shrink each side's lead toward its usual one in that phase, and that toward none.

    Args:
        rates: Rate x side x checkpoint. NaN is undefined.
        noise: Some draws of the error in `rates`, along a first axis.
        phases: The checkpoints at which a new phase starts.
    """
    defined = ~np.isnan(rates)

    def from_the_mean(values: Floats) -> Floats:
        values = np.where(defined, values, 0)
        sides = np.maximum(defined.sum(axis=1, keepdims=True), 1)
        return (values - values.sum(axis=-2, keepdims=True) / sides) * defined

    leads, variances = from_the_mean(rates), (from_the_mean(noise) ** 2).mean(axis=0)
    starts = np.r_[0, phases]
    sizes = np.diff(starts, append=rates.shape[-1])
    known = np.maximum(np.add.reduceat(defined, starts, axis=-1, dtype=int), 1)
    variances = np.add.reduceat(variances, starts, axis=-1) / known
    # Unlike a mean, the median is not moved by the few checkpoints just after a change.
    usual = np.stack([np.median(part, axis=-1) for part in np.split(leads, phases, axis=-1)], -1)
    typical = np.median(usual, axis=1, keepdims=True)  # one side far ahead does not move it
    lasting = typical + _shrunk(usual - typical, np.pi / 2 * variances / known)
    passing = _shrunk(leads - usual.repeat(sizes, axis=-1), variances.repeat(sizes, axis=-1))
    return rates - leads + lasting.repeat(sizes, axis=-1) + passing


def _shrunk(values: Floats, variances: Floats) -> Floats:
    """Empirical Bayes with a mixture of normal priors, which keeps the signal's mean size.

    A posterior mean would keep its sign instead, and be too small (Louis 1984).
    """
    noisy = variances > 1e-12
    squares = np.minimum(values[noisy] ** 2 / variances[noisy], 1e3)[:, None]
    likelihoods = np.exp(-squares / (2 + 2 * _SIGNALS)) / np.sqrt(1 + _SIGNALS)
    imagined = _PRIOR_NOISE * np.sqrt(len(squares) + 1) * (_SIGNALS == 0)
    prior = np.where(_SIGNALS == 0, 10.0, 1.0)
    for _ in range(_ROUNDS):
        prior = prior * ((1 / (likelihoods @ prior)) @ likelihoods) + imagined
    kept = np.ones(values.shape)
    kept[noisy] = likelihoods @ (prior * np.sqrt(_SIGNALS / (1 + _SIGNALS))) / (likelihoods @ prior)
    return values * kept
