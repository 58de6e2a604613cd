"""Counting each person once, in bounded memory, when their rows are scattered over the stream."""

from collections.abc import Hashable

MAX_PEOPLE = 100_000
_LONGEST_WAIT = 1_000  # rows in a row, all of known people


class People:
    """The people who have counted since the monitor last dropped its evidence.

    Evidence from before and after that moment is never combined, so a person may then count
    again. That is how a change in the answers to the same people is noticed.
    """

    def __init__(self) -> None:
        self._known: set[Hashable] = set()
        self._repeats = 0

    def is_new(self, person: Hashable) -> bool:
        """Whether this is the person's first row. It is remembered."""
        new = person not in self._known
        self._known.add(person)
        self._repeats = 0 if new else self._repeats + 1
        return new

    @property
    def exhausted(self) -> bool:
        """Whether no more people can be remembered, or no new ones are coming."""
        return len(self._known) >= MAX_PEOPLE or self._repeats >= _LONGEST_WAIT
