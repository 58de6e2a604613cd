"""Finding a small log on which a metric breaks a law."""

from collections.abc import Callable, Iterable, Iterator
from functools import lru_cache

from fairstream_eval.conformance.metrics.calling import MetricUnderTest
from fairstream_eval.conformance.metrics.definition import Convention
from fairstream_eval.conformance.metrics.log import GROUP, Log

Filter = Callable[[Convention, Log], bool]
# Shrinking stops after this many calls of a metric, or rows given to it.
_SHRINK_CALLS, _SHRINK_ROWS = 120, 600_000


def has_value(convention: Convention, log: Log) -> bool:
    """Whether the definition gives this log exactly one value."""
    return convention.value(log) is not None


def counterexample(
    metric: MetricUnderTest,
    test: Callable[[MetricUnderTest, Log], str | None],
    *sources: Iterable[Log],
    only: Filter = has_value,
) -> str | None:
    """The first log of which `test` complains, made small, and the complaint.

    `only` picks the logs that concern the law, so that each fault is reported under its own name.
    """
    convention = metric.convention

    def complain(log: Log) -> str | None:
        return test(metric, log) if only(convention, log) else None

    for log in (convention.named(convention.exchanged(log)) for logs in sources for log in logs):
        if log.rows[:, GROUP].max(initial=0) < convention.max_groups and (found := complain(log)):
            # On fewer rows an estimate may be off by more than its tolerance.
            if not (convention.estimate and len(log) > 1_000):
                log, found = _shrink(log, found, complain)
            return f"{log}\n\n{found}"
    return None


def drawn(
    metric: MetricUnderTest, count: int = 5, kind: str = "logs", **sizes: int
) -> Iterator[Log]:
    """Logs from the strategy of this name. They are drawn only once the fixed ones have passed."""
    if kind == "logs":
        sizes["max_groups"] = min(sizes.get("max_groups", 4), metric.convention.max_groups)
    yield from _draw(kind, count, metric.seed, **sizes)


@lru_cache(maxsize=128)
def _draw(kind: str, count: int, seed: int, **sizes: int) -> list[Log]:
    from fairstream_eval.conformance import drawing, strategies

    return drawing.draw_examples(getattr(strategies, kind)(**sizes), count, seed)


def _shrink(log: Log, complaint: str, complain: Callable[[Log], str | None]) -> tuple[Log, str]:
    candidates, rows_spent = log.smaller(), 0
    for _ in range(_SHRINK_CALLS):
        candidate = next(candidates, None)
        if candidate is None or rows_spent > _SHRINK_ROWS:
            break
        rows_spent += len(candidate)
        if found := complain(candidate):
            log, complaint, candidates = candidate, found, candidate.smaller()
    return log, complaint
