"""Draw the README's picture from one run of FABBOO on the gender switch.

python benchmarks/cancellation_picture.py docs/images/cancellation.svg
"""

import argparse
from dataclasses import replace

from fairstream_eval import evaluate
from fairstream_eval.files import write_text
from fairstream_eval.report.charts import draw, run_charts

METRIC = "demographic_parity"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("path", help="the SVG file to write")
    path = parser.parse_args().path
    outcome = evaluate("fabboo", "adult-gender-switch", seeds=1, probe=False).outcomes[0]
    full, adaptive = (outcome.runs[0].card[METRIC, name] for name in ("full", "adaptive"))
    rates, gap = run_charts(outcome, 0, adaptive.definition)
    title = "FABBOO on adult-gender-switch: positive rates"
    rates = replace(rates, title=title, x=replace(rates.x, label=""))
    title = (
        f"Female minus male: the gap cancels to {full.value:.2f},"
        f" but averages {adaptive.value:.2f} in size"
    )
    write_text(path, draw([rates, replace(gap, title=title)], height=130) + "\n")


if __name__ == "__main__":
    main()
