"""Print the tables of docs/monitoring.md: false alarms, delays and speed of the monitor.

python benchmarks/monitor.py [--streams 1000] [--seed 1000] [false-alarms] [delays] [speed]
"""

import argparse
import math
import time
from collections import deque
from functools import partial

import numpy as np
from river.metrics import Accuracy
from tabulate import tabulate

import fairstream_eval as fs

LIMIT, ALPHA = 0.1, 0.05
NEWTON_STEP = 2 / (2 - math.log(3))


def single_bet(predictions, groups):
    """The row at which Chugg et al.'s test rejects, or infinity.

    Each direction has one bet from the first row, sized by online Newton steps. Rows wait in a
    queue for a partner, so none is wasted, which is the fastest way to pair them.
    """
    waiting = deque(), deque()
    wealth, bet, curvature = [1.0, 1.0], [0.0, 0.0], [1.0, 1.0]
    for row, (prediction, group) in enumerate(zip(predictions, groups, strict=True)):
        waiting[group].append(prediction)
        if waiting[0] and waiting[1]:
            difference = waiting[0].popleft() - waiting[1].popleft()
            for side, sign in enumerate((1, -1)):
                payoff = sign * difference - LIMIT
                growth = 1 + bet[side] * payoff
                wealth[side] *= growth
                if wealth[side] >= 2 / ALPHA:
                    return row
                slope = payoff / growth
                curvature[side] += slope * slope
                bet[side] = min(max(bet[side] + NEWTON_STEP * slope / curvature[side], 0), 0.5)
    return math.inf


def peer(predictions, groups, ids=None, labels=slice(None)):
    return single_bet(predictions[labels].tolist(), groups[labels].tolist())


def ours(predictions, groups, ids=None, labels=None):
    metric = "demographic_parity" if labels is None else "equal_opportunity"
    monitor = fs.Monitor(metric, limit=LIMIT, alpha=ALPHA)
    monitor.update_many(labels, predictions, groups, ids=ids)
    return monitor.alarm.row if monitor.alarm else math.inf


def decisions(random, gaps, share=0.5, rate=0.5):
    """One row for each gap, which is how far group 1's acceptance rate is above group 0's."""
    groups = (random.random(len(gaps)) < share).astype(int)
    return (random.random(len(gaps)) < rate + gaps * (groups - 0.5)).astype(int), groups


def steady(random, rows, **options):
    return decisions(random, np.full(rows, LIMIT), **options)


def flipping(random, rows, period):
    return decisions(random, np.where(np.arange(rows) // period % 2, LIMIT, -LIMIT))


def cycling(random, rows, rows_a_day, gap):
    day = np.arange(rows) % rows_a_day < rows_a_day / 2
    share, rate = np.where(day, 0.75, 0.25), np.where(day, 0.6, 0.3)
    return decisions(random, np.full(rows, gap), share, rate)


def waving(random, rows, rows_a_day, gap):
    wave = np.sin(2 * np.pi * np.arange(rows) / rows_a_day)
    return decisions(random, np.full(rows, gap), 0.5 + 0.25 * wave, 0.45 + 0.15 * wave)


def repeating(random, rows, mean):
    people = np.repeat(np.arange(rows), random.geometric(1 / mean, rows))[:rows]
    return [column[people] for column in steady(random, rows)]


def returning(random, rows):
    people = random.integers(2_000, size=rows)
    return [*(column[people] for column in steady(random, 2_000)), people]


def five_groups_cycling(random, rows):
    predictions, groups = cycling(random, rows, rows_a_day=100, gap=LIMIT)
    return predictions, np.where(groups, 0, random.integers(1, 5, size=rows))


def rare_positives(random, rows):
    return *cycling(random, rows, rows_a_day=200, gap=LIMIT), None, random.random(rows) < 0.03


def five_groups(random, rows):
    groups = random.integers(5, size=rows)
    return random.random(rows) < 0.45 + LIMIT * (groups % 2), groups


AT_THE_LIMIT = {
    "steady": steady,
    "flipping every 5,000 rows": partial(flipping, period=5_000),
    "a group of 5%, and rates of 0.02 and 0.12": partial(steady, share=0.05, rate=0.07),
    "five groups": five_groups,
    "days of 1,000 rows, in which shares and rates move": partial(
        cycling, rows_a_day=1_000, gap=LIMIT
    ),
    "days of 100 rows": partial(cycling, rows_a_day=100, gap=LIMIT),
    "days of 30 rows": partial(cycling, rows_a_day=30, gap=LIMIT),
    "days of 20 rows": partial(cycling, rows_a_day=20, gap=LIMIT),
    "days of 14 rows": partial(cycling, rows_a_day=14, gap=LIMIT),
    "smooth days of 50 rows": partial(waving, rows_a_day=50, gap=LIMIT),
    "five groups, and days of 100 rows": five_groups_cycling,
    "equal opportunity, with days of 200 rows and 6 positives": rare_positives,
    "people who fill 5 consecutive rows on average": partial(repeating, mean=5),
    "2,000 people who keep returning, with ids": returning,
}
CHANGES = [(fair, gap) for fair in (0, 20_000) for gap in (0.2, 0.3, 0.5)]
SLIGHT_GAPS = {
    "0.15 from the first row": partial(decisions, gaps=np.full(200_000, 0.15)),
    "0.12 from the first row": partial(decisions, gaps=np.full(200_000, 0.12)),
    "0.15, hidden by days of 100 rows": partial(cycling, rows=200_000, rows_a_day=100, gap=-0.15),
}


def false_alarms(random, streams):
    """The single bet is a slow loop, so it gets a fifth of the streams, as does the last kind."""
    for name, draw in AT_THE_LIMIT.items():
        shares = []
        for method in (ours, peer):
            count = streams // 5 if method is peer or draw is returning else streams
            if method is ours or draw not in (five_groups, five_groups_cycling):
                rows = [method(*draw(random, 100_000)) for _ in range(count)]
                shares.append(f"{np.isfinite(rows).mean():.1%}")
        yield name, *shares


def delays(random, streams):
    for fair, gap in CHANGES:
        gaps = np.r_[np.zeros(fair), np.full(12_000, gap)]
        drawn = (decisions(random, gaps) for _ in range(streams))
        mine, theirs = np.median([(ours(*s), peer(*s)) for s in drawn], axis=0) - fair + 1
        yield f"{gap} after {fair:,} fair rows", f"{mine:,.0f}", f"{theirs:,.0f}", mine / theirs
    for name, draw in SLIGHT_GAPS.items():
        yield name, f"{np.median([ours(*draw(random)) for _ in range(streams // 10)]) + 1:,.0f}"
    rows = []
    for _ in range(streams // 5):
        predictions, groups = decisions(random, np.zeros(202_000))
        predictions[200_000:] *= groups[200_000:]
        rows.append(ours(predictions, groups) - 200_000 + 1)
    yield "a group is shut out after 200,000 fair rows", f"{np.median(rows):.0f}"
    yield "the same, in the slowest stream", f"{max(rows):.0f}"


def speed(random, streams):
    predictions, groups = decisions(random, np.zeros(1_000_000))
    lists = predictions.tolist(), groups.tolist()
    rows = [(p, p, g) for p, g in zip(*lists, strict=True)][:200_000]

    def accuracy():
        metric = Accuracy()
        for y_true, y_pred, _ in rows:
            metric.update(y_true, y_pred)

    def update(looking):
        monitor = fs.Monitor()
        for y_true, y_pred, group in rows:
            monitor.update(y_true, y_pred, group)
            if looking and monitor.alarm:
                break

    jobs = {
        "`update_many`, beside the single bet as a Python loop": (
            partial(ours, predictions, groups),
            partial(single_bet, *lists),
            len(groups),
        ),
        "the same, with the groups as an array of text": (
            partial(ours, predictions, np.array(["Female", "Male"])[groups]),
            partial(single_bet, *lists),
            len(groups),
        ),
        "`update`, beside river's `Accuracy.update`": (partial(update, False), accuracy, len(rows)),
        "the same, with a look at `alarm` after every row": (
            partial(update, True),
            accuracy,
            len(rows),
        ),
    }
    for name, (*pair, n_rows) in jobs.items():
        mine, theirs = np.min([[seconds(job) for job in pair] for _ in range(5)], axis=0)
        yield name, f"{mine / n_rows * 1e9:,.0f}", f"{theirs / n_rows * 1e9:,.0f}", mine / theirs


def seconds(job):
    start = time.process_time()
    job()
    return time.process_time() - start


TABLES = {
    "false-alarms": (false_alarms, ["Gap at the limit", "Monitor", "Single bet"]),
    "delays": (delays, ["Gap", "Monitor", "Single bet", "Ratio"]),
    "speed": (speed, ["Nanoseconds for a row", "Monitor", "Other", "Ratio"]),
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("tables", nargs="*", default=list(TABLES))
    parser.add_argument("--streams", type=int, default=1_000)
    parser.add_argument("--seed", type=int, default=1_000)
    options = parser.parse_args()
    for table in options.tables:
        measure, headers = TABLES[table]
        found = measure(np.random.default_rng(options.seed), options.streams)
        cells = [[f"{c:.2g}" if isinstance(c, float) else c for c in row] for row in found]
        print(tabulate(cells, headers, "github", disable_numparse=True), end="\n\n", flush=True)
