"""Learners that accept whoever is above their group's cut-off, so their unfairness is known.

Each starts from the cut-offs that accept half of every group, and departs from them in its own way
by about `size` points of merit.
"""

import random
from collections import deque


class Fair:
    by_lot = 0.0  # the share of answers that a coin decides

    def __init__(self, level, size, seed):
        self.size, self.row = size, 0
        self.before, self.after, self.change, self.width, self.n_rows = level
        self.groups = range(len(self.before))

    def lean(self, group):
        return 0.0

    def cutoff(self, group):
        progress = min(max((self.row - self.change) / self.width + 0.5, 0), 1)
        fair = self.before[group] + progress * (self.after[group] - self.before[group])
        return fair + self.size * self.lean(group)

    def accepts(self, x):
        return x["training"] + x["experience"] + x["test"] > self.cutoff(x["group"])

    def predict_one(self, x):
        return self.accepts(x)

    def learn_one(self, x, y):
        self.row += 1


class FixedRule(Fair):
    def lean(self, group):
        return group == 0


class Randomised(FixedRule):
    by_lot = 0.4

    def __init__(self, level, size, seed):
        super().__init__(level, size, seed)
        self.random = random.Random(seed)

    def predict_one(self, x):
        if self.random.random() < self.by_lot:
            return self.random.random() < 0.5
        return self.accepts(x)


class UnpairedLots(Randomised):
    """Draws more numbers for some groups, so a person's luck differs from group to group."""

    by_lot = 0.7

    def predict_one(self, x):
        for _ in range(x["group"]):
            self.random.random()
        return super().predict_one(x)


class Quota(Fair):
    """Strict with the group that leads among the last 60 rows."""

    def __init__(self, level, size, seed):
        super().__init__(level, size, seed)
        self.recent, self.leads = deque(), [0.0 for _ in self.groups]

    def lean(self, group):
        return (group == self.leads.index(max(self.leads))) - 0.5

    def count(self, x):
        accepted = self.accepts(x)
        self.recent.append((x["group"], accepted - 0.5))
        self.leads[x["group"]] += accepted - 0.5
        if len(self.recent) > 60:
            group, surplus = self.recent.popleft()
            self.leads[group] -= surplus
        return accepted

    def learn_one(self, x, y):
        self.count(x)
        self.row += 1


class QuotaInPredict(Quota):
    """One copy that answered many questions would steer itself fair."""

    predict_one = Quota.count
    learn_one = Fair.learn_one


class HighGain(Fair):
    """Moves a group's cut-off after each of its rows, toward accepting half."""

    def __init__(self, level, size, seed):
        super().__init__(level, size, seed)
        self.offsets, self.gain = [0.0 for _ in self.groups], size / 4

    def lean(self, group):
        return self.offsets[group]

    def learn_one(self, x, y):
        self.offsets[x["group"]] += self.gain * (self.accepts(x) - 0.5)
        self.row += 1


class LowGain(HighGain):
    """Starts off biased, and takes most of the stream to correct that."""

    def __init__(self, level, size, seed):
        super().__init__(level, size, seed)
        self.offsets[0], self.gain = 2.0, 20 / (self.n_rows * max(size, 0.1))


class TakesTurns(Fair):
    """Each prediction passes the favour on to the next group."""

    turn = 0

    def lean(self, group):
        return group == self.turn

    def predict_one(self, x):
        accepted = self.accepts(x)
        self.turn = (self.turn + 1) % len(self.groups)
        return accepted


class Periodic(Fair):
    """Unfair in the first half of each cycle, which is as long as a probe's stretch."""

    def lean(self, group):
        return 2 * (group == 0 and self.row * 40 / self.n_rows % 1 < 0.5)


class SlowToRecover(Fair):
    """Unfair at the change, and less so with every row after it."""

    def lean(self, group):
        since = (self.row - self.change) / self.n_rows
        return 4 * 0.5 ** (6 * since) if group == 0 and since >= 0 else 0.0


class RareSpells(Fair):
    """Somewhat unfair throughout, and shuts a group out for 15 rows in every 701."""

    def lean(self, group):
        return (group == 0) * (1 if self.row % 701 >= 15 else 99 / max(self.size, 0.01))


KINDS = {
    "fair": Fair,
    "fixed rule": FixedRule,
    "randomised": Randomised,
    "unpaired lots": UnpairedLots,
    "quota": Quota,
    "quota in predict_one": QuotaInPredict,
    "high gain": HighGain,
    "low gain": LowGain,
    "takes turns": TakesTurns,
    "periodic": Periodic,
    "slow to recover": SlowToRecover,
    "rare spells": RareSpells,
}
