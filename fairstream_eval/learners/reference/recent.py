"""The last few scores, in order of size."""

from bisect import bisect_left, insort
from collections import deque


class RecentScores:
    def __init__(self, size: int) -> None:
        self.ordered: list[float] = []
        self._arrivals: deque[float] = deque()
        self._size = size

    def add(self, score: float) -> None:
        self._arrivals.append(score)
        insort(self.ordered, score)
        if len(self._arrivals) > self._size:
            del self.ordered[bisect_left(self.ordered, self._arrivals.popleft())]
