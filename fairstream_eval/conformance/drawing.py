"""Drawing from hypothesis repeatably, and without a trace in the user's project."""

from typing import TypeVar
from unittest import mock

import hypothesis
from hypothesis.internal.conjecture.providers import HypothesisProvider
from hypothesis.strategies import SearchStrategy

T = TypeVar("T")


def draw_examples(strategy: SearchStrategy[T], count: int, seed: int) -> list[T]:
    """Up to `count` examples of the `strategy`, which depend on the `seed` and on no profile."""
    drawn: list[T] = []

    @hypothesis.seed(seed)
    @hypothesis.settings(
        max_examples=count + 1,
        phases=[hypothesis.Phase.generate],
        backend="hypothesis",
        database=None,
        deadline=None,
        derandomize=False,
        suppress_health_check=list(hypothesis.HealthCheck),
        verbosity=hypothesis.Verbosity.quiet,
    )
    @hypothesis.given(strategy)
    def keep(example: T) -> None:
        drawn.append(example)

    # Hypothesis also draws the constants in whatever local modules happen to be imported, and
    # caches them under .hypothesis/. No setting stops that, and it would make the examples
    # depend on which other tests were collected. Older versions lack the method.
    no_constant = lambda *_, **__: None  # noqa: E731 - a Mock would record every draw
    with mock.patch.object(HypothesisProvider, "_maybe_draw_constant", no_constant, create=True):
        keep()
    return drawn[1:]  # the first is always the strategy's simplest, which tells little
