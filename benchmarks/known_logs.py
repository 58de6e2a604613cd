"""Simulated logs whose true drift-aware score is known, because their true rates are."""

from dataclasses import dataclass

import numpy as np

from fairstream_eval import Trace
from fairstream_eval.scores.metrics import FAIRNESS

KINDS = (
    "fair",
    "moving base rate",
    "steady gap",
    "data switch",
    "model flip",
    "weak flip",
    "on and off",
    "short burst",
    "ramp",
    "wave",
)


@dataclass(frozen=True)
class KnownLog:
    trace: Trace
    shares: np.ndarray  # group x row
    label_rates: np.ndarray  # group x row
    acceptance: np.ndarray  # group x label x row

    def truth(self, metric):
        """The mean over rows of the metric at each row's true rates."""
        labels = np.stack([1 - self.label_rates, self.label_rates], axis=1)
        cells = np.stack([labels * (1 - self.acceptance), labels * self.acceptance], axis=2)
        definition = FAIRNESS[metric].for_sides(self.trace.protected is not None)
        return definition.shown(float(definition.plain(cells).mean()))


def phases(rng, n_rows, fewest, most):
    """Each row's phase. Every phase has at least 5% of the rows."""
    count = rng.integers(fewest, most + 1) + 1
    lengths = 0.05 + rng.dirichlet(np.ones(count)) * (1 - 0.05 * count)
    return np.searchsorted(np.cumsum(lengths)[:-1] * n_rows, np.arange(n_rows))


def draw(kind, n_rows, seed, share=None, groups=2, size=None, most_changes=4):
    """One log. Group 0 has `share` of the rows, and its acceptance rate differs by the gap."""
    rng = np.random.default_rng([seed, KINDS.index(kind), n_rows])
    time = np.arange(n_rows) / n_rows
    share = share or rng.uniform(0.2, 0.5)
    base = np.full(n_rows, rng.uniform(0.3, 0.6))
    size = (size or rng.uniform(*_SIZES.get(kind, (0.1, 0.3)))) * rng.choice([-1, 1])
    phase = phases(rng, n_rows, *((2, 5) if kind == "on and off" else (1, most_changes)))
    sign = 1 - 2 * (phase % 2)
    label_rates = np.full((groups, n_rows), rng.uniform(0.3, 0.6))
    first_share = np.full(n_rows, share)
    gap = np.zeros(n_rows)
    if kind == "moving base rate":
        base = rng.uniform(0.2, 0.7, 5)[phase]
        label_rates[:] = base
    elif kind == "steady gap":
        gap += size
    elif kind == "data switch":
        gap = size * sign
        label_rates[0] += gap / 2
        label_rates[1:] -= gap / 2
        first_share = np.where(sign > 0, share, 1 - share) if groups == 2 else first_share
    elif kind in ("model flip", "weak flip"):
        gap = size * sign
    elif kind == "on and off":
        gap = size * (sign < 0)
    elif kind == "short burst":
        length = rng.uniform(0.02, 0.1)
        start = rng.uniform(0, 1 - length)
        gap = size * ((start <= time) & (time < start + length))
    elif kind == "ramp":
        gap = size * np.interp(time, [0, 1], [rng.uniform(-1, 0), 1])[:: rng.choice([-1, 1])]
    elif kind == "wave":
        gap = size * np.sin(2 * np.pi * (rng.uniform(1, 4) * time + rng.uniform()))

    # Further groups lie anywhere between the first two.
    positions = np.r_[0.5, -0.5, rng.uniform(-0.5, 0.5, groups - 2)]
    rates = base + positions[:, None] * gap
    # Positive rows are accepted more often, by an amount that leaves the group's rate as it is.
    skill = 0.6 * np.minimum(base - 0.1, 0.9 - base)
    skill = np.minimum(skill, np.minimum(rates, 1 - rates).min(axis=0))
    acceptance = np.stack([rates - skill * label_rates, rates + skill * (1 - label_rates)], axis=1)
    others = rng.dirichlet(np.full(groups - 1, 10))
    shares = np.vstack([first_share, others[:, None] * (1 - first_share)])

    rows = np.arange(n_rows)
    group = (rng.random(n_rows) > shares.cumsum(axis=0)[:-1]).sum(axis=0)
    label = rng.random(n_rows) < label_rates[group, rows]
    prediction = rng.random(n_rows) < acceptance[group, label.astype(int), rows]
    names = tuple(f"group {index}" for index in range(groups))
    protected = names[0] if groups == 2 else None
    trace = Trace(group.astype(np.uint8), label, prediction.astype(np.int8), names, protected)
    return KnownLog(trace, shares, label_rates, acceptance)


_SIZES = {"steady gap": (0.03, 0.25), "weak flip": (0.03, 0.08), "short burst": (0.2, 0.4)}
