"""Right implementations that share no code: with NumPy, with pandas and in plain Python."""

import math
from collections import Counter
from itertools import combinations, pairwise

import numpy as np
import pandas as pd


def with_numpy(y_true, y_pred, sensitive_features, notion="demographic_parity"):
    """A group without a rate makes the value NaN."""
    groups = np.unique(sensitive_features)
    if len(groups) < 2:
        return np.nan

    def rates(rows):
        return np.array([y_pred[rows & (sensitive_features == g)].mean() for g in groups])

    if notion == "disparate_impact":
        accepted = rates(True)
        return 1 - accepted.min() / accepted.max()
    conditions = {
        "demographic_parity": [True],
        "equal_opportunity": [y_true == 1],
        "equal_fpr": [y_true == 0],
        "equalized_odds": [y_true == 1, y_true == 0],
    }
    return np.max([np.ptp(rates(rows)) for rows in conditions[notion]])


def with_pandas(y_true, y_pred, sensitive_features, notion="demographic_parity"):
    """Takes Series only, and compares the groups that have each rate."""
    if notion in ("demographic_parity", "disparate_impact"):
        tables = [y_pred.groupby(sensitive_features).mean()]
    else:
        labels = {"equal_opportunity": [1], "equal_fpr": [0], "equalized_odds": [0, 1]}[notion]
        tables = [y_pred[y_true == y].groupby(sensitive_features).mean() for y in labels]
    if min(map(len, tables)) < 2:
        return pd.NA
    if notion == "disparate_impact":
        return (tables[0].max() - tables[0].min()) / tables[0].max()
    return max(table.max() - table.min() for table in tables)


def in_plain_python(y_true, y_pred, sensitive_features, notion="demographic_parity"):
    """Takes lists of 0 and 1 only, compares all pairs, and raises where there is no value."""
    if not y_true or not {*y_true, *y_pred} <= {0, 1}:
        raise ValueError("labels must be 0 or 1")
    cells = Counter(zip(sensitive_features, y_true, y_pred, strict=True))

    def rate(group, labels):
        accepted = sum(cells[group, y, 1] for y in labels)
        return accepted / (accepted + sum(cells[group, y, 0] for y in labels))

    def gap(a, b, labels):
        return abs(rate(a, labels) - rate(b, labels))

    pairs = list(combinations(set(sensitive_features), 2))
    if notion == "disparate_impact":
        highest = max(rate(group, [0, 1]) for pair in pairs for group in pair)
        return max(gap(a, b, [0, 1]) for a, b in pairs) / highest
    sets = {"demographic_parity": [[0, 1]], "equal_opportunity": [[1]], "equal_fpr": [[0]]}
    return max(gap(a, b, labels) for a, b in pairs for labels in sets.get(notion, [[0], [1]]))


def over_segments(y_true, y_pred, sensitive_features, changepoints, notion="demographic_parity"):
    total = rows = 0
    for start, stop in pairwise([0, *changepoints, len(y_true)]):
        columns = (column[start:stop] for column in (y_true, y_pred, sensitive_features))
        if not math.isnan(value := with_numpy(*columns, notion)):
            total, rows = total + value * (stop - start), rows + stop - start
    return total / rows


class RunningParity:
    def __init__(self):
        self.seen, self.accepted = Counter(), Counter()

    def update(self, y_true, y_pred, group):
        self.seen[group] += 1
        self.accepted[group] += y_pred

    def revert(self, y_true, y_pred, group):
        self.seen[group] -= 1
        self.accepted[group] -= y_pred

    def get(self):
        rates = [self.accepted[group] / n for group, n in self.seen.items() if n]
        return max(rates) - min(rates) if len(rates) > 1 else math.nan
