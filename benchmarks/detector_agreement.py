"""Whether the search on counts decides as the exact search of ruptures does.

python -m benchmarks.detector_agreement
"""

import numpy as np
from joblib import Parallel, delayed
from tabulate import tabulate

import fairstream_eval as fs
from fairstream_eval.harness import run_learner

SEEDS = {
    "adult-gender-switch": 5,
    "adult-debiasing": 5,
    "student-boy-support": 100,
    "student-grade-adjustment": 100,
    "stationary": 40,
}


def compare(name, seed):
    trace = run_learner(fs.load_learner("adaptive-parity"), fs.load_scenario(name), seed)
    log = {"y_true": trace.labels, "y_pred": trace.predictions, "sensitive_features": trace.groups}
    exact = fs.detect_changepoints(np.column_stack([trace.groups, trace.labels]), exact=True)
    card = fs.score(**log, changepoints=exact, segmentations=["detected", "ideal"])
    ours, theirs = card["demographic_parity", "detected"], card["demographic_parity", "ideal"]
    same_count = len(ours.changepoints) == len(exact)
    return same_count, same_count and abs(ours.value - theirs.value) <= 0.001, not ours.changepoints


def main():
    rows = []
    for name, seeds in SEEDS.items():
        found = Parallel(n_jobs=-1)(delayed(compare)(name, seed) for seed in range(seeds))
        rows.append([name, seeds, *np.sum(found, axis=0)])
    headers = ["Scenario", "Seeds", "Same count", "And parity within 0.001", "Nothing found"]
    print(tabulate(rows, headers, "github"))


if __name__ == "__main__":
    main()
