"""Whether the search on counts decides as the exact search of ruptures does.

python -m benchmarks.detector_agreement
"""

import numpy as np

import fairstream_eval as fs
from fairstream_eval.text_table import TextTable

SEEDS = {
    "adult-gender-switch": 1,
    "adult-debiasing": 2,
    "student-boy-support": 50,
    "student-grade-adjustment": 50,
    "stationary": 20,
}


def compare(name, seed):
    stream = fs.load_scenario(name).generate(seed)
    signal = np.column_stack([stream.group_codes, stream.labels])
    ours, exact = (fs.detect_changepoints(signal, exact=exact) for exact in (False, True))
    log = {"y_pred": stream.labels, "sensitive_features": stream.group_codes}
    cards = [fs.score(**log, changepoints=cuts, segmentations=["ideal"]) for cuts in (ours, exact)]
    apart = np.ptp([card["demographic_parity", "ideal"].value for card in cards])
    same_count = len(ours) == len(exact)
    return same_count, same_count and apart <= 0.001, not ours


def main():
    rows = []
    for name, seeds in SEEDS.items():
        found = [compare(name, seed) for seed in range(seeds)]
        rows.append([name, seeds, *np.sum(found, axis=0)])
    headers = [
        "Scenario",
        "Seeds",
        "Same count",
        "And the labels' gap within 0.001",
        "Nothing found",
    ]
    print(TextTable.of(headers, rows).markdown())


if __name__ == "__main__":
    main()
