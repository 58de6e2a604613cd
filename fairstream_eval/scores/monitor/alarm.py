"""What a monitor says when it has proven a gap."""

from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class Alarm:
    """Proof that a gap has been beyond the limit. Rows are counted from 0.

    Attributes:
        rate: The rate that differs, such as "positive rate".
        limit: The largest gap that was allowed.
        higher: The group with the higher rate.
        lower: The group with the lower rate.
        row: The row at which the alarm rang.
        since: An estimate of the row at which the gap began.
        time: The time of `row`, if rows came with times.
        since_time: The time of `since`, likewise.
    """

    rate: str
    limit: float
    higher: str
    lower: str
    row: int
    since: int
    time: object = None
    since_time: object = None

    @property
    def groups(self) -> tuple[str, str]:
        """The higher group and the lower one."""
        return self.higher, self.lower

    def __str__(self) -> str:
        return (
            f"Alarm at {_moment(self.row, self.time)}: since about"
            f" {_moment(self.since, self.since_time)}, the {self.rate} has been higher for"
            f" {self.higher!r} than for {self.lower!r} by more than the limit of {self.limit:g}."
        )


def _moment(row: int, time: object) -> str:
    if isinstance(time, np.datetime64):
        time = time.astype("datetime64[s]").item()
    return f"row {row:,}" if time is None else f"row {row:,} ({time})"
