"""Print the tables of docs/monitoring.md: false alarms, delays and speed of the monitor.

python benchmarks/monitor.py [--streams 300] [--seed 1000] [false-alarms] [delays] [speed]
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


def peer(predictions, groups):
    return single_bet(predictions.tolist(), groups.tolist())


def ours(predictions, groups, columns=None, metric="demographic_parity", limit=LIMIT):
    monitor = fs.Monitor(metric, limit=limit, alpha=ALPHA)
    monitor.update_many(None, predictions, groups, **columns or {})
    return monitor.alarm.row if monitor.alarm else math.inf


def decisions(random, gaps, share=0.5, rate=0.5):
    """One row for each gap, which is how far group 1's acceptance rate is above group 0's."""
    groups = (random.random(len(gaps)) < share).astype(int)
    return (random.random(len(gaps)) < rate + gaps * (groups - 0.5)).astype(int), groups


def steady(random, rows, gap=LIMIT, **options):
    return decisions(random, np.full(rows, gap), **options)


def flipping(random, rows):
    return decisions(random, np.where(np.arange(rows) // 5_000 % 2, LIMIT, -LIMIT))


def five_groups(random, rows):
    groups = random.integers(5, size=rows)
    return random.random(rows) < 0.45 + LIMIT * (groups % 2), groups


def strata(random, rows):
    within = random.integers(4, size=rows)
    gaps = np.where(within % 2, LIMIT, -LIMIT)
    return *decisions(random, gaps, 0.2 + 0.2 * within, 0.2 + 0.2 * within), {"within": within}


def ratio(random, rows):
    return *steady(random, rows, -0.01, share=0.05, rate=0.045), None, "impact_ratio", 0.8


def sorted_batches(random, rows):
    predictions, groups = steady(random, rows)
    order = np.lexsort([predictions, groups, np.arange(rows) // 100])
    return predictions[order], groups[order]


def repeating(random, rows, **options):
    people = np.repeat(np.arange(rows), random.geometric(1 / 5, rows))[:rows]
    return [column[people] for column in steady(random, rows, **options)]


def returning(random, rows):
    people = random.integers(2_000, size=rows)
    return *(column[people] for column in steady(random, 2_000)), {"ids": people}


AT_THE_LIMIT = {
    "steady": steady,
    "flipping every 5,000 rows": flipping,
    "a limit of 0": lambda *given: (*steady(*given, gap=0), None, "demographic_parity", 0),
    "a group of 5%": partial(steady, share=0.05),
    "a group of 5%, with a rate of 0.02 against 0.12": partial(
        steady, gap=-LIMIT, share=0.05, rate=0.07
    ),
    "the same, with 0.12 against 0.02": partial(steady, share=0.05, rate=0.07),
    "the same, with 0.04 against 0.05 and `impact_ratio` at 0.8": ratio,
    "five groups": five_groups,
    "four strata with opposite gaps": strata,
    "batches of 100, sorted by group and decision": sorted_batches,
    "people who fill 5 consecutive rows on average": repeating,
    "2,000 people who keep returning, with ids": returning,
}


def false_alarms(random, streams):
    """Rows with ids are slow, so they get a quarter of the streams."""
    for name, draw in AT_THE_LIMIT.items():
        count = streams // 4 if draw is returning else streams
        yield (
            name,
            f"{np.isfinite([ours(*draw(random, 100_000)) for _ in range(count)]).mean():.1%}",
        )


def delays(random, streams):
    for gap, rows in (0.15, 40_000), (0.2, 12_000), (0.3, 4_000), (0.5, 2_000):
        cells = []
        for fair in 0, 20_000:
            drawn = (decisions(random, np.r_[np.zeros(fair), [gap] * rows]) for _ in range(streams))
            cells += [*np.median([(ours(*s), peer(*s)) for s in drawn], axis=0) - fair + 1]
        yield gap, *(f"{cell:,.0f}" for cell in cells)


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
    "false-alarms": (false_alarms, ["Gap at the limit", "False alarms"]),
    "delays": (
        delays,
        ["Gap", "From the start", "Single bet", "After 20,000 fair rows", "Single bet"],
    ),
    "speed": (speed, ["Nanoseconds for a row", "Monitor", "Other", "Ratio"]),
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("tables", nargs="*", default=list(TABLES))
    parser.add_argument("--streams", type=int, default=300)
    parser.add_argument("--seed", type=int, default=1_000)
    options = parser.parse_args()
    for table in options.tables:
        measure, headers = TABLES[table]
        found = measure(np.random.default_rng(options.seed), options.streams)
        cells = [[f"{c:.2g}" if isinstance(c, float) else c for c in row] for row in found]
        print(tabulate(cells, headers, "github", disable_numparse=True), end="\n\n", flush=True)
