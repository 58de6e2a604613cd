"""Running hypothesis repeatably, and without a trace in the user's project."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, TypeVar
from unittest import mock

import hypothesis
from hypothesis import HealthCheck, Phase, Verbosity, settings
from hypothesis.internal.conjecture.providers import HypothesisProvider
from hypothesis.strategies import SearchStrategy

T = TypeVar("T")


@contextmanager
def isolated(max_examples: int, *phases: Phase, **more: Any) -> Iterator[settings]:
    """Yield settings that owe nothing to the user's profile."""
    # Hypothesis also draws the constants in whatever local modules happen to be imported, and
    # caches them under .hypothesis/. No setting stops that, and it would make the examples
    # depend on which other tests were collected.
    no_constant = lambda *_, **__: None  # noqa: E731 - a Mock would record every draw
    with mock.patch.object(HypothesisProvider, "_maybe_draw_constant", no_constant, create=True):
        yield settings(
            max_examples=max_examples,
            phases=[Phase.generate, *phases],
            backend="hypothesis",
            database=None,
            deadline=None,
            derandomize=False,
            print_blob=False,
            report_multiple_bugs=False,
            suppress_health_check=list(HealthCheck),
            verbosity=Verbosity.quiet,
            **more,
        )


def draw_examples(strategy: SearchStrategy[T], count: int, seed: int) -> list[T]:
    drawn: list[T] = []

    def keep(example: T) -> None:
        drawn.append(example)

    # The first example is always the strategy's simplest, which tells little.
    with isolated(count + 1) as options:
        hypothesis.seed(seed)(options(hypothesis.given(strategy)(keep)))()
    return drawn[1:]
