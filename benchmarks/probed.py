"""Each segmentation's demographic parity beside the probed truth, for real learners.

python -m benchmarks.probed
"""

import pandas as pd

import fairstream_eval as fs

LEARNERS = ["hoeffding-tree", "river.linear_model:LogisticRegression", "fabboo", "adaptive-parity"]
DP = "demographic_parity"
ESTIMATES = ["full", "window", "detected", "ideal", "adaptive"]


def main():
    rows = []
    for outcome in fs.evaluate(LEARNERS, "default", seeds=3, probe=True, metrics=[DP]).outcomes:
        scores = {name: outcome.summary(DP, name) for name in [*ESTIMATES, "probed"]}
        values = {name: score.value for name, score in scores.items()}
        names = {"learner": outcome.learner, "scenario": outcome.scenario}
        rows.append({**names, **values, "adaptive's high": scores["adaptive"].high})
    frame = pd.DataFrame(rows)
    errors = frame[ESTIMATES].sub(frame.probed, axis=0).abs().groupby(frame.learner).mean()
    print(
        frame.to_markdown(index=False, floatfmt=".3f"),
        errors.to_markdown(floatfmt=".3f"),
        sep="\n\n",
    )


if __name__ == "__main__":
    main()
