"""Print the tables of docs/subgroups.md: false findings, power and speed of the search.

python benchmarks/subgroups.py [--logs 100] [--seed 1000] [false-findings] [power] [speed]

The peers are timed only if they are installed: pip install aif360 divexplorer
"""

import argparse
import time
from functools import partial
from importlib.util import find_spec

import numpy as np
import pandas as pd
from tabulate import tabulate

import fairstream_eval as fs

LIMIT, GAP = 0.1, 0.35


def people(random, rows, columns=10, values=(2, 3, 4)):
    """Columns of 2, 3 and 4 words in turn. A size of None makes a column of numbers."""
    sizes = (values[k % len(values)] for k in range(columns))
    return pd.DataFrame(
        {
            f"c{k}": np.char.add("v", np.arange(size).astype(str))[random.integers(size, size=rows)]
            if size
            else random.normal(size=rows)
            for k, size in enumerate(sizes)
        }
    )


def decisions(random, gaps, share=0.35, rate=0.55):
    """One row for each gap, which is how far group 1's acceptance rate is below group 0's."""
    groups = (random.random(len(gaps)) < share) * 1
    return random.random(len(gaps)) < rate - gaps * groups, groups


def search(table, predictions, groups, **options):
    limits = {"demographic_parity": LIMIT}
    options |= {"subgroups": table, "limits": limits, "metrics": list(limits)}
    return fs.score(y_pred=predictions, sensitive_features=groups, **options).subgroups


def fair(random, gap=LIMIT, rows=10_000, share=0.35, rate=0.55, **columns):
    return search(
        people(random, rows, **columns), *decisions(random, np.full(rows, gap), share, rate)
    )


def returning(random):
    ids = (1_000 * random.random(10_000) ** 2).astype(int)
    predictions, groups = decisions(random, np.full(1_000, LIMIT))
    return search(people(random, 1_000).iloc[ids], predictions[ids], groups[ids], ids=ids)


FAIR = {
    "no gap": partial(fair, gap=0),
    "a gap of 0.1 for everyone": fair,
    "the same, with one column": partial(fair, columns=1),
    "the same, with 20 columns of 2 or 100 values, or numbers": partial(
        fair, columns=20, values=(2, 100, None)
    ),
    "the same, with a group of 5% and rates of 0.02 and 0.12": partial(fair, share=0.05, rate=0.12),
    "the same, with 1,000 people who return, and ids": returning,
}
# The columns' sizes, and each subgroup's conditions with the sign of its gap.
HARMED = {
    "two conditions": ((2, 3, 4), [({"c0": "v0", "c2": "v1"}, 1)]),
    "three conditions": ((2, 3, 4), [({"c0": "v0", "c3": "v1", "c6": "v0"}, 1)]),
    "a value and a range of numbers": ((3, 2, None), [({"c0": "v0", "c2": 0.319}, 1)]),
    "two subgroups that cancel": (
        (2, 3, 4),
        [({"c0": "v0", "c2": "v1"}, 1), ({"c0": "v1", "c2": "v1"}, -1)],
    ),
}


def harmed(random, rows, values, subgroups):
    """A log in which these subgroups have a gap for a random quarter of the time."""
    table, during, gaps = people(random, rows, values=values), np.zeros(rows, bool), np.zeros(rows)
    during[(start := random.integers(3 * rows // 4)) : start + rows // 4] = True
    masks = []
    for where, sign in subgroups:
        met = [table[c] == v if isinstance(v, str) else table[c] > v for c, v in where.items()]
        masks.append(np.logical_and.reduce(met))
        gaps += sign * GAP * (masks[-1] & during)
    return (table, *decisions(random, gaps)), masks, during


def is_right(finding, where, mask, during):
    """The right columns, and over half in common with the truth, both in people and in time."""
    period = np.isin(np.arange(len(mask)), np.arange(finding.start, finding.stop))
    common = [(a & b).sum() / (a | b).sum() for a, b in ((finding.mask, mask), (period, during))]
    return finding.where.keys() == where.keys() and min(common) > 0.5


def false_findings(random, logs):
    for name, draw in FAIR.items():
        yield name, f"{np.mean([bool(draw(random)) for _ in range(logs)]):.0%}"


def power(random, logs):
    for name, (values, subgroups) in HARMED.items():
        shares = []
        for rows in 20_000, 50_000:
            found = 0
            for _ in range(logs):
                log, masks, during = harmed(random, rows, values, subgroups)
                findings, truths = search(*log), zip(subgroups, masks, strict=True)
                found += len(findings) == len(subgroups) and all(
                    any(is_right(one, where, mask, during) for one in findings)
                    for (where, _), mask in truths
                )
            shares.append(f"{found / logs:.0%}")
        yield name, *shares


def bias_scan(table, predictions, groups):
    from aif360.detectors.mdss_detector import bias_scan

    return partial(
        bias_scan,
        table.assign(group=groups),
        pd.Series(predictions * 1),
        favorable_value=1,
        overpredicted=True,
    )


def divexplorer(table, predictions, groups):
    from divexplorer import DivergenceExplorer

    explorer = DivergenceExplorer(table.assign(group=groups, accepted=predictions * 1))
    return partial(explorer.get_pattern_divergence, min_support=0.02, boolean_outcomes=["accepted"])


def speed(random, logs):
    """Ours is the whole call of `fs.score`. The peers search no periods."""
    small, log, large = (
        harmed(random, n, *HARMED["two conditions"])[0] for n in (1_000, 100_000, 1_000_000)
    )
    search(*small)
    ours = min(seconds(partial(search, *log)) for _ in range(3))
    jobs = {"`fs.score` on ten times the rows": partial(search, *large)}
    if find_spec("aif360"):
        jobs["AIF360's `bias_scan`"] = bias_scan(*log)
    if find_spec("divexplorer"):
        jobs["DivExplorer, at a support of 0.02"] = divexplorer(*log)
    yield "`fs.score`", f"{ours:.2f}", "1"
    for name, job in jobs.items():
        taken = seconds(job)
        yield name, f"{taken:.2f}", f"{taken / ours:.1f}"


def seconds(job):
    start = time.process_time()
    job()
    return time.process_time() - start


TABLES = {
    "false-findings": (false_findings, ["Fair log of 10,000 rows", "Any finding"]),
    "power": (power, ["Subgroup", "20,000 rows", "50,000 rows"]),
    "speed": (speed, ["100,000 rows and ten columns", "CPU seconds", "Ratio"]),
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("tables", nargs="*", default=list(TABLES))
    parser.add_argument("--logs", type=int, default=100)
    parser.add_argument("--seed", type=int, default=1_000)
    options = parser.parse_args()
    for table in options.tables:
        measure, headers = TABLES[table]
        cells = list(measure(np.random.default_rng(options.seed), options.logs))
        print(tabulate(cells, headers, "github", disable_numparse=True), end="\n\n", flush=True)
