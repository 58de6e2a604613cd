"""Counting each person once, in bounded memory, when their rows are scattered over the stream."""

from collections.abc import Hashable

MAX_PEOPLE = 100_000
_ROWS_PER_REVIEW = 1_000
# Known people for each new one, from which on it is quicker to count everyone afresh.
_MOST_RETURNING = 3


class People:
    """The people who have counted since the monitor last dropped its evidence.

    Evidence from before and after that moment is never combined, so a person may then count
    again. That is how a change in the answers to the same people is noticed.
    """

    def __init__(self) -> None:
        self._first_rows: dict[Hashable, int] = {}
        self._n_rows = 0
        self._n_new = self._n_returning = 0  # since the last review
        self._mostly_returning = False

    def is_new(self, person: Hashable) -> bool:
        """Whether this is the person's first row. It is remembered."""
        first = self._first_rows.setdefault(person, self._n_rows)
        new = first == self._n_rows
        self._n_rows += 1
        self._n_new += new
        self._n_returning += 2 * first < self._n_rows - 1  # the rows of one visit come sooner
        if not self._n_rows % _ROWS_PER_REVIEW:
            self._mostly_returning = self._n_returning > _MOST_RETURNING * self._n_new
            self._n_new = self._n_returning = 0
        return new

    @property
    def exhausted(self) -> bool:
        """Whether no more people can be remembered, or few new ones are coming."""
        return len(self._first_rows) >= MAX_PEOPLE or self._mostly_returning
