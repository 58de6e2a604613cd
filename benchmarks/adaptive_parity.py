"""How fair, accurate and quick adaptive-parity is on the default scenarios.

python -m benchmarks.adaptive_parity [--first-seed 100] [--seeds 10]
"""

import argparse
import time
from collections.abc import Callable

from tabulate import tabulate

import fairstream_eval as fs
from fairstream_eval.scenario import SUITES


def seconds(job: Callable[[], object], repeats: int = 3) -> float:
    times = []
    for _ in range(repeats):
        start = time.process_time()
        job()
        times.append(time.process_time() - start)
    return min(times)


def bare_loop_seconds(name: str, scenario: fs.Scenario) -> float:
    rows = list(scenario.generate(0))

    def loop() -> None:
        model = fs.load_learner(name).build(scenario.schema, 0).model
        for x, y in rows:
            model.predict_one(x)
            model.learn_one(x, y)

    return seconds(loop)


def adaptive_parity(seeds: list[int]) -> None:
    lines = []
    for scenario in map(fs.load_scenario, SUITES["default"]):
        (outcome,) = fs.evaluate("adaptive-parity", scenario, seeds=seeds).outcomes
        gaps = [card["demographic_parity", "probed"].value for card in outcome.cards]
        accuracies = [card["balanced_accuracy", "full"].value for card in outcome.cards]
        own, tree = (bare_loop_seconds(n, scenario) for n in ("adaptive-parity", "hoeffding-tree"))
        means = [sum(values) / len(values) for values in (gaps, accuracies)]
        lines.append([scenario.name, outcome.status, *means, own / tree])
    headers = ["Scenario", "Verdict", "`probed`", "Balanced accuracy", "Time / river's tree"]
    print(tabulate(lines, headers, "github", floatfmt=("", "", ".3f", ".3f", ".2f")))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--first-seed", type=int, default=100)
    parser.add_argument("--seeds", type=int, default=10)
    options = parser.parse_args()
    adaptive_parity(list(range(options.first_seed, options.first_seed + options.seeds)))
