"""The unfairness at each checkpoint: an estimate, one that errs low and one that errs high."""

import math
from functools import cached_property

import numpy as np

from fairstream_eval.scores.metrics import Metric
from fairstream_eval.scores.metrics.counts import Floats, Sides, share, tally_trace, weighted_mean
from fairstream_eval.scores.metrics.intervals import Estimate, Evidence
from fairstream_eval.scores.metrics.noise import overestimate
from fairstream_eval.scores.probed.denoising import denoised
from fairstream_eval.scores.segments import Segments
from fairstream_eval.traces.probes import ACCEPTED, FEWEST_PARTS, FOLDS, REFUSED, UNANSWERED
from fairstream_eval.traces.trace import Trace

# Half of the folds less the other half, in three independent ways. Each is as noisy as all folds.
_HALVES = np.array([[1, 1, -1, -1], [1, -1, 1, -1], [1, -1, -1, 1]])
# The interval spends 3.5% of its 5% below and 1.5% above, as a wrong pass does the greater harm.
_SKEW = 0.4
# Within so many standard errors of 0, the folds may have chosen a sign for one another by chance.
_CLEAR_SIGN = 5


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
        likely = denoised(self.rates, self.noise, self.phases)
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
        return Segments(edges[:-1], edges[1:], counts, self._sides.names, self._trace.harmful)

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
