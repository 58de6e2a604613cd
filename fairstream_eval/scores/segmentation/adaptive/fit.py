"""The former name of `stretches.Fit`."""

from typing import Any

from fairstream_eval.scores.stretches import Fit


def AdaptiveFit(totals: Any) -> Fit:
    return Fit(*totals, min_rows=1)
