"""Table 1 beside the paper's, the check of its findings, and the leaderboard."""

from collections.abc import Mapping, Sequence

from fairstream_eval.cli.reproduction import paper
from fairstream_eval.harness.results import Outcome
from fairstream_eval.report.contents import balanced_accuracy
from fairstream_eval.report.table import Entry, TextTable
from fairstream_eval.report.wording import bounds, counted, metric_name, number

PARITY = "demographic_parity"
_CLOSE = 0.5  # percentage points between detected and ideal
_SEVERAL = 3


def points(outcome: Outcome, metric: str, segmentation: str) -> float:
    return 100 * outcome.summary(metric, segmentation).value


def table_one(fabboo: Mapping[str, Outcome]) -> TextTable:
    """In the paper's layout, with a row for the adaptive score and its interval."""
    rows: list[Sequence[Entry] | str] = []
    for metric in paper.METRICS:
        rows.append(metric_name(metric))
        for name in ("full", "detected", "ideal", "adaptive"):
            rows.append([name, *(_entry(fabboo[stream], metric, name) for stream in paper.STREAMS)])
    caption = (
        f"FABBOO, in percentage points, over {counted(len(fabboo[paper.SWITCH].runs), 'seed')}:"
        " mean and standard deviation, and for adaptive the 95% interval."
    )
    return TextTable(caption, ["segments", *map(_short, paper.STREAMS)], rows)


def beside_the_paper(fabboo: Mapping[str, Outcome]) -> TextTable:
    rows: list[Sequence[Entry] | str] = []
    for stream, printed in paper.PRINTED.items():
        rows.append(_short(stream))
        for name in printed:
            ours = [points(fabboo[stream], metric, name) for metric in paper.METRICS]
            pairs = zip(ours, paper.decoded(stream, name), strict=True)
            rows.append([name, *((number(own, 1), f"({theirs:.1f})") for own, theirs in pairs)])
    caption = "Our means and, in brackets, the paper's as we decode them, in percentage points."
    return TextTable(caption, ["segments", *map(metric_name, paper.METRICS)], rows)


def findings(fabboo: Mapping[str, Outcome]) -> TextTable:
    def row(stream: str, claim: str, measured: str, holds: bool) -> list[Entry]:
        return [_short(stream), claim, measured, "yes" if holds else "NO"]

    full, ideal = (points(fabboo[paper.SWITCH], PARITY, name) for name in ("full", "ideal"))
    claim = f"ideal is at least {_SEVERAL} times full"
    rows = [row(paper.SWITCH, claim, f"{ideal:.2f} and {full:.2f}", ideal >= _SEVERAL * full)]
    for stream in (paper.SWITCH, paper.DEBIASING, paper.GRADES):
        detected, ideal = (points(fabboo[stream], PARITY, name) for name in ("detected", "ideal"))
        claim, holds = f"detected is within {_CLOSE} of ideal", abs(detected - ideal) <= _CLOSE
        rows.append(row(stream, claim, f"{detected:.2f} and {ideal:.2f}", holds))
    runs = fabboo[paper.BOY_SUPPORT].runs
    blind = sum(not run.card[PARITY, "detected"].changepoints for run in runs)
    claim, measured = (
        "the detector mostly finds nothing",
        f"{blind} of {counted(len(runs), 'seed')}",
    )
    rows.append(row(paper.BOY_SUPPORT, claim, measured, 2 * blind > len(runs)))
    caption = "The paper's findings on demographic parity, in percentage points."
    return TextTable(caption, ["stream", "finding", "measured", "holds"], rows)


def leaderboard(outcomes: Sequence[Outcome]) -> TextTable:
    """For each stream, the fairest learner first."""
    rows: list[Sequence[Entry] | str] = []
    for stream in paper.STREAMS:
        rows.append(_short(stream))
        entrants = [outcome for outcome in outcomes if outcome.scenario == stream]
        for outcome in sorted(entrants, key=lambda one: points(one, PARITY, one.judged)):
            scores = [_entry(outcome, PARITY, name) for name in ("full", outcome.judged)]
            accuracy = number(100 * balanced_accuracy(outcome), 1)
            rows.append([outcome.learner, *scores, (accuracy, ""), outcome.status])
    caption = (
        "Demographic parity and balanced accuracy, in percentage points, after the first"
        f" {outcomes[0].runs[0].trace.warmup:,} rows. Verdicts use the default limits."
    )
    header = ["learner", "full", f"{outcomes[0].judged} [95%]", "bal. acc.", "verdict"]
    return TextTable(caption, header, rows)


def _entry(outcome: Outcome, metric: str, segmentation: str) -> Entry:
    score = outcome.summary(metric, segmentation)
    if segmentation == outcome.judged:
        return number(100 * score.value, 2), bounds(100 * score.low, 100 * score.high, 2)
    return number(100 * score.value, 2), f"± {number(100 * score.sd, 2)}" * (len(outcome.runs) > 1)


def _short(stream: str) -> str:
    return stream.partition("-")[2].replace("-", " ")
