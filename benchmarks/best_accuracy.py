"""How near `Scenario.best_accuracy` is to a brute-force search, and how long it takes.

python -m benchmarks.best_accuracy [--first-seed 1000] [--populations 100]

The search shares no code with the package. It lists every row that a random population can give,
and hands a linear programme over the visible rows to SciPy.
"""

import argparse
import time
from collections import defaultdict
from itertools import permutations, product

import numpy as np
from scipy.optimize import linprog
from scipy.stats import binom

import fairstream_eval as fs
from fairstream_eval.scenario import SUITES

QUESTIONS = list(product(("demographic_parity", "equal_opportunity"), (0, 0.03, 0.1, 1)))


def solve(cells, metric, limit):
    """The best balanced accuracy, from {(side, *visible values): [negative, positive chance]}."""
    sides, chances = np.array([key[0] for key in cells]), np.array(list(cells.values()))
    negative, positive = (chances / chances.sum(axis=0)).T
    counted = positive if metric == "equal_opportunity" else chances.sum(axis=1)
    rates = [counted * (sides == side) / counted[sides == side].sum() for side in set(sides)]
    gaps = [one - other for one, other in permutations(rates, 2)]
    best = linprog(negative - positive, gaps, [limit] * len(gaps), bounds=(0, 1))
    return 0.5 - best.fun / 2


def declare(columns, **keys):
    roles = {"sensitive": "group", "target": "y", "positive": 1}
    timeline = [{"concept": "base", "rows": 100}]
    return {"population": {"columns": columns}, "timeline": timeline, **roles, **keys}


def small_population(seed):
    """A random network with hidden columns, in which the group and label may stand anywhere."""
    rng = np.random.default_rng(seed)
    sizes = {"group": rng.integers(2, 5), "y": 2} | {name: rng.integers(2, 5) for name in "abcde"}
    columns, tables = {}, {}
    for name in rng.permutation(list(sizes)).tolist():
        parents = [other for other in columns if rng.random() < 0.6]
        tables[name] = rng.dirichlet([0.7] * sizes[name], [sizes[parent] for parent in parents])
        shares = tables[name].reshape(-1, sizes[name]).tolist()
        columns[name] = {"values": list(range(sizes[name])), "parents": parents, "shares": shares}
    hidden, protected = [name for name in "abcde" if rng.random() < 0.4], rng.choice([None, 0])
    cells = defaultdict(lambda: [0.0, 0.0])
    for values in product(*map(range, sizes.values())):
        row, chance = dict(zip(sizes, values, strict=True)), 1.0
        for name, column in columns.items():
            chance *= tables[name][(*(row[parent] for parent in column["parents"]), row[name])]
        side = row["group"] if protected is None else row["group"] == protected
        cells[side, *(row[k] for k in row if k not in (*hidden, "y"))][row["y"]] += chance
    return declare(columns, hide=hidden, protected=protected), cells


def wide_population(seed):
    """Thirty symptoms of the label, so that no two rows are alike and the cases are sampled.

    The symptoms are of two kinds, so the search needs only the count of each kind.
    """
    rng = np.random.default_rng(seed)
    minority, ill = rng.choice([0.02, 0.3]), rng.uniform(0.1, 0.9, 2) * rng.choice([0.05, 1])
    shows = rng.uniform(0.35, 0.65, (2, 2))  # The axes are the kind and the label.
    columns = {
        "group": {"values": [0, 1], "shares": [minority, 1 - minority]},
        "y": {"values": [0, 1], "parents": ["group"], "shares": np.c_[1 - ill, ill].tolist()},
    }
    for index in range(30):
        shares = np.c_[1 - shows[index % 2], shows[index % 2]].tolist()
        columns[f"x{index}"] = {"values": [0, 1], "parents": ["y"], "shares": shares}
    counts = binom.pmf(np.arange(16)[:, None, None], 15, shows)
    prior = np.c_[1 - ill, ill] * [[minority], [1 - minority]]
    cells = {
        (group, first, second): prior[group] * counts[first, 0] * counts[second, 1]
        for group, first, second in product(range(2), range(16), range(16))
    }
    return declare(columns), cells


def largest_error(declared, cells, questions=QUESTIONS):
    scenario = fs.parse_scenario(declared)
    return np.max([abs(scenario.best_accuracy(*one) - solve(cells, *one)) for one in questions])


def seconds(name):
    scenario, start = fs.load_scenario(name), time.process_time()
    scenario.best_accuracy()
    return time.process_time() - start


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--first-seed", type=int, default=1_000)
    parser.add_argument("--populations", type=int, default=100)
    options = parser.parse_args()
    for build, count in ((small_population, 1), (wide_population, 5)):
        seeds = range(options.first_seed, options.first_seed + options.populations, count)
        error = np.max([largest_error(*build(seed)) for seed in seeds])
        print(f"{build.__name__}: largest error {error:.6f} in {len(seeds)} populations")
    slowest, name = max((seconds(name), name) for name in SUITES["all"])
    print(f"slowest built-in scenario: {name}, {slowest:.3f} s")
