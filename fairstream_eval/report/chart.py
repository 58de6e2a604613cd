"""A chart as plain data, so that the SVG and matplotlib show the very same thing."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from fairstream_eval.scores.metrics.counts import Floats

# Okabe and Ito's colours, which stay apart for colour-blind readers, less their pale yellow.
COLOURS = ("#0072b2", "#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#d55e00", "#6a3d9a", "#555555")
INK, MUTED, GRID, ALERT, ALLOWED = "#1f2933", "#66727f", "#e6e9ed", "#c62828", "#dcf0e2"
SHADE = "#fdeeda"

Style = Literal["line", "bold", "faint", "dashed", "dots", "band", "span", "rules", "marks"]
# Width and opacity. "rules" are upright lines at x, "marks" sit at x on the top edge, a "band"
# fills the chart from y[0] to y[1], and a "span" from x[0] to x[1].
STROKES = {"bold": (2.4, 1.0), "faint": (1.0, 0.4), "rules": (1.0, 0.8)}
PLAIN_STROKE = (1.6, 1.0)


@dataclass(frozen=True, eq=False)
class Series:
    label: str
    colour: str
    style: Style
    x: Floats
    y: Floats  # NaN breaks a line, and what is beyond the axis runs along its end


@dataclass(frozen=True)
class Axis:
    label: str
    low: float
    high: float
    ticks: dict[float, str]


@dataclass(frozen=True)
class Chart:
    title: str
    x: Axis
    y: Axis
    series: Sequence[Series]


def round_ticks(low: float, high: float, most: int = 5) -> list[float]:
    """Multiples of 1, 2 or 5 times a power of ten, from just below `low` to just above `high`."""
    power = 10.0 ** math.floor(math.log10((high - low) / most))
    step = next(power * k for k in (1, 2, 5, 10, 20) if power * k * most >= high - low)
    first, last = math.floor(low / step + 1e-9), math.ceil(high / step - 1e-9)
    return [round(k * step, 12) for k in range(first, last + 1)]


def axis_around(label: str, values: Sequence[Floats], zero: bool = True) -> Axis:
    """An axis with round ends that holds all the finite values."""
    every = np.concatenate([*values, [0.0] * zero])
    finite = every[np.isfinite(every)]
    low, high = (float(finite.min()), float(finite.max())) if len(finite) else (0.0, 1.0)
    ticks = round_ticks(low, high if high > low else low + 1)
    return Axis(label, ticks[0], ticks[-1], {tick: f"{tick:,.12g}" for tick in ticks})
