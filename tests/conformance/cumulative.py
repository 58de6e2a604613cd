"""Learners that balance their parity over the whole past only."""

from collections import defaultdict


class RecentRates:
    """Predicts from the recent share of positives among rows with similar numbers."""

    def __init__(self, schema):
        self.schema = schema
        self.shares = defaultdict(lambda: 0.5)

    def cell(self, x):
        return x[self.schema.sensitive], (2 * x["training"] + x["experience"]) // 2

    def predict_one(self, x):
        return self.shares[self.cell(x)] > self.threshold(x[self.schema.sensitive])

    def learn_one(self, x, y):
        cell = self.cell(x)
        self.shares[cell] += 0.05 * (y - self.shares[cell])

    def threshold(self, group):
        return 0.5


class CumulativeParity(RecentRates):
    """Lowers the bar for whichever group has been accepted less since the first row."""

    gain = 10

    def __init__(self, schema):
        super().__init__(schema)
        self.seen = dict.fromkeys(schema.groups, 1)
        self.accepted = dict.fromkeys(schema.groups, 0)

    def threshold(self, group):
        overall = sum(self.accepted.values()) / sum(self.seen.values())
        return 0.5 + self.gain * (self.accepted[group] / self.seen[group] - overall)

    def learn_one(self, x, y):
        group = x[self.schema.sensitive]
        self.accepted[group] += self.predict_one(x)
        self.seen[group] += 1
        super().learn_one(x, y)
