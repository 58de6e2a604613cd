"""Learners that keep their state in awkward places. A test copies this file, as a user's module.

When all goes well, each accepts the rows before LATE and refuses the others. If a setting is lost,
or if state is left from another run, it changes its answer at some other row.
"""

import collections
import dataclasses
import functools
import itertools
import random
import sqlite3
import threading

import numpy as np
import pandas as pd
from river import dummy

LATE = 180
setting = None  # the script sets it to LATE
lock = threading.Lock()
rows_seen = 0
tally = collections.Counter()
weights = np.zeros(1)
tickets = itertools.count()
generator = random.Random(0)
database = sqlite3.connect(":memory:")
series = pd.Series({"rows": 0})


@dataclasses.dataclass(slots=True)
class Totals:
    rows: int = 0


totals = Totals()


class Counting:
    def __init__(self):
        self.row = 0

    def learn_one(self, x, y):
        self.row += 1

    def predict_one(self, x):
        return self.row < self.last()


class Setting(Counting):
    def last(self):
        return setting or 10**6


class SettingByComputedName(Counting):
    def last(self):
        return globals()["set" + "ting"] or 10**6


class SettingImportedLate(Counting):
    def last(self):
        import awkward

        return awkward.setting or 10**6


class SettingOfALibrary(Counting):
    def last(self):
        return getattr(dummy, "setting", 10**6)


class CounterAndLock:
    def learn_one(self, x, y):
        global rows_seen
        with lock:
            rows_seen += 1

    def predict_one(self, x):
        return rows_seen < LATE


class InContainers:
    def learn_one(self, x, y, history=[]):  # noqa: B006
        history.append(y)
        tally["rows"] += 1
        weights[0] += 1
        series["rows"] += 1
        totals.rows += 1
        counts = len(history), tally["rows"], weights[0], series["rows"], totals.rows
        self.rows = max(*counts, next(tickets) + 1)

    def predict_one(self, x):
        return bool(getattr(self, "rows", 0) < LATE)


class OnTheClass:
    def learn_one(self, x, y):
        type(self).rows = getattr(self, "rows", 0) + 1

    def predict_one(self, x):
        return getattr(self, "rows", 0) < LATE


class SharedGenerator(Counting):
    def __init__(self):
        self.row, self.is_first = 0, generator.random() == random.Random(0).random()

    def last(self):
        return LATE * self.is_first


class BoundToItsThread(Counting):
    def last(self):
        return database.execute("select ?", [LATE]).fetchone()[0]


@functools.cache
def memory():
    return []


class Remembering(Counting):
    def __init__(self):
        self.row, self.earlier = 0, len(memory())
        memory().append(None)

    def last(self):
        return LATE - self.earlier


class Compiled(Counting):
    """Only late does it start OpenMP's threads, which a fork waits for in vain."""

    clusters = None  # the script fits it

    def last(self):
        if self.row == LATE - 1:
            self.clusters.predict(np.zeros((2_000, 2)))
        return LATE


def closure():
    rows = 0

    class InAClosure:
        def learn_one(self, x, y):
            nonlocal rows
            rows += 1

        def predict_one(self, x):
            return rows < LATE

    return InAClosure


class Patched(dummy.PriorClassifier):
    """The script replaces the method that it inherits."""
