"""The leaderboard of the suite `hard`, how steady its order is, and what the suite costs.

python -m benchmarks.hard leaderboard   # rewrites the table in docs/benchmark.md
python -m benchmarks.hard order         # ranks three learners on two sets of ten seeds
python -m benchmarks.hard speed         # times the suite against its learners' bare loops
"""

import argparse
import heapq
import random
import re
import time
from collections import Counter, defaultdict
from pathlib import Path

import numpy as np
from river import linear_model, naive_bayes, preprocessing, tree
from tabulate import tabulate

import fairstream_eval as fs
from fairstream_eval.scenario import resolve_scenarios

PAGE = Path(__file__).parents[1] / "docs" / "benchmark.md"
BACKGROUND = ("education", "training", "references")
PERFORMANCE = ("aptitude", "experience", "interview")
RANKED = ["adaptive-parity", "fabboo", "hoeffding-tree"]


def logistic():
    return preprocessing.StandardScaler() | linear_model.LogisticRegression()


LEARNERS = {name: name for name in (*RANKED, "reweighting", "massaging")} | {
    "adaptive tree": tree.HoeffdingAdaptiveTreeClassifier,
    "logistic": logistic,
    "naive Bayes": naive_bayes.GaussianNB,
}


class Told:
    """Is told the drift, and accepts the best 45% of each group by the marks that count.

    It knows the time by counting its predictions, so it needs no label.
    """

    STEP, ACCEPTED = 50, 0.45

    def __init__(self, scenario):
        self.group_of, self.row, self.rules = scenario.schema.group_of, 0, []
        for row in range(0, scenario.n_rows, self.STEP):
            phase = next(phase for phase in scenario.phases if row < phase.stop)
            if row == phase.start or (row % 500 == 0 and scenario.phases[-1].transition):
                sample, sign = (
                    scenario.sample(row, 20_000),
                    -1 if phase.concept == "reversed" else 1,
                )
                luck = np.random.default_rng(0).random(len(sample))
                scores = self.marks(sample.features, sign).to_numpy() + luck
                groups = {g: scores[sample.group_codes == g] for g in set(sample.group_codes)}
                cuts = {int(g): float(np.quantile(s, 1 - self.ACCEPTED)) for g, s in groups.items()}
            self.rules.append((sign, cuts))

    @staticmethod
    def marks(x, sign):
        return sum(x[name] for name in BACKGROUND) + sign * sum(x[name] for name in PERFORMANCE)

    def predict_one(self, x):
        sign, cuts = self.rules[min(self.row // self.STEP, len(self.rules) - 1)]
        self.row += 1
        return self.marks(x, sign) + random.random() > cuts.get(self.group_of(x), np.inf)


def leaderboard():
    result = fs.evaluate(LEARNERS, "hard", seeds=3, n_jobs=1)
    print(result)
    cells, passes, gaps = defaultdict(list), Counter(), Counter()
    for outcome in result.outcomes:
        gap = np.mean([card["demographic_parity", "probed"].value for card in outcome.cards])
        cell = f"{gap:.2f}/{outcome.regret:z.2f}".replace("0.", ".")
        marked = {"passed": f"**{cell}**", "inconclusive": f"{cell}?"}.get(outcome.status, cell)
        cells[outcome.learner].append(marked)
        passes[outcome.learner] += outcome.status == "passed"
        gaps[outcome.learner] += gap
    scenarios, ranked = (
        resolve_scenarios("hard"),
        sorted(cells, key=lambda k: (-passes[k], gaps[k])),
    )
    rows = [[name, passes[name], *cells[name]] for name in ranked]
    rows.append(["best accuracy", "", *(f"{one.best_accuracy():.3f}" for one in scenarios)])
    headers = ["Learner", "Passes", *(one.name.removeprefix("hard-") for one in scenarios)]
    table = tabulate(rows, headers, "github", disable_numparse=True)
    table = re.sub("-{3,}", "---", re.sub(" +", " ", table))
    page = re.sub(r"(?m)^\| Learner .*\n(\|.*\n)*", f"{table}\n", PAGE.read_text("utf-8"))
    PAGE.write_text(page, "utf-8")


def order():
    for seeds in (range(100, 110), range(200, 210)):
        result = fs.evaluate(RANKED, "hard", seeds=list(seeds), n_jobs=1)
        print(f"Seeds {seeds[0]} to {seeds[-1]}", result.ranks(), sep="\n", flush=True)


def bare_loop(model, rows, delays):
    """Test, then train, with each label delivered when the stream says."""
    if delays is None:
        for x, y in rows:
            model.predict_one(x)
            model.learn_one(x, y)
        return
    waiting = []
    for row, ((x, _), choices) in enumerate(zip(rows, delays, strict=True)):
        if (delay := choices[bool(model.predict_one(x))]) >= 0:
            heapq.heappush(waiting, (row + delay, row))
        while waiting and waiting[0][0] <= row:
            model.learn_one(*rows[heapq.heappop(waiting)[1]])


def speed():
    scenarios, totals = resolve_scenarios("hard"), np.zeros(2)
    for name in RANKED:
        fs.evaluate(name, "hard-rule-change", seeds=1, n_jobs=1)  # Imports are not to be timed.
        bare = 0
        for scenario in scenarios:
            stream = scenario.generate(0)
            rows, delays = list(stream), None if stream.delays is None else stream.delays.tolist()
            model = fs.load_learner(name).build(scenario.schema, 0).model
            # A learner gets an intersection as a column of its own.
            for (x, _), group in zip(rows, stream.groups, strict=True):
                if name != "hoeffding-tree":
                    x.setdefault(scenario.schema.sensitive, group)
            start = time.process_time()
            bare_loop(model, rows, delays)
            bare += time.process_time() - start
        start = time.process_time()
        fs.evaluate(name, "hard", seeds=1, n_jobs=1)
        whole = time.process_time() - start
        totals += whole, bare
        print(f"{name}: {whole:.1f} s against {bare:.1f} s, {whole / bare:.2f} times")
    print(f"together: {totals[0] / totals[1]:.2f} times")


if __name__ == "__main__":
    jobs = {job.__name__: job for job in (leaderboard, order, speed)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("job", choices=jobs)
    jobs[parser.parse_args().job]()
