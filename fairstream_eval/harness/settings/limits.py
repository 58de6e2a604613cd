"""The one grammar for limits: [SCENARIO::][METRIC=]VALUE as text, or the same as a mapping."""

from collections.abc import Iterable

from fairstream_eval.errors import InputError
from fairstream_eval.harness.settings.options import number


def parse_limits(lines: Iterable[str]) -> dict[str, float]:
    """The mapping for lines such as `0.1`, `equal_fpr=0.1` and `debiasing::equal_fpr=0.2`."""
    limits: dict[str, float] = {}
    for line in lines:
        scenario, mark, rest = line.rpartition("::")
        metric, _, value = rest.rpartition("=")
        target, limit = scenario.strip() + mark + metric.strip(), number(value)
        if isinstance(limit, str):
            raise InputError(
                f"a limit is a fraction, such as 0.1 or equal_opportunity=0.1, not {line!r}."
            )
        if limits.setdefault(target, limit) != limit:
            raise InputError(f"the limit {line!r} contradicts an earlier one of {limits[target]}.")
    return limits
