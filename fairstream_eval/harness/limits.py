"""The one grammar for limits: [SCENARIO::][METRIC=]VALUE as text, or the same as a mapping."""

from collections.abc import Iterable

from fairstream_eval.errors import InputError


def parse_limits(lines: Iterable[str]) -> dict[str, float]:
    """The mapping for lines such as `0.1`, `equal_fpr=0.1` and `debiasing::equal_fpr=0.2`."""
    limits = {}
    for line in lines:
        scenario, mark, rest = line.rpartition("::")
        metric, _, value = rest.rpartition("=")
        try:
            limits[scenario.strip() + mark + metric.strip()] = float(value)
        except ValueError:
            raise InputError(
                f"a limit is a fraction, such as 0.1 or equal_opportunity=0.1, not {line!r}."
            ) from None
    return limits
