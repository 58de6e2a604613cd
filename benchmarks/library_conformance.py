"""Write docs/library-conformance.md: how other libraries' metrics fare in the conformance suite.

pip install aif360 fairlearn torchmetrics
python benchmarks/library_conformance.py docs/library-conformance.md
"""

import argparse
import inspect
import textwrap
from dataclasses import dataclass, field
from functools import partial
from importlib.metadata import version

import fairlearn.metrics as fairlearn
import numpy as np
import torch
from aif360.sklearn import metrics as aif360
from tabulate import tabulate
from torchmetrics.classification import BinaryFairness
from torchmetrics.functional import classification as torchmetrics

from fairstream_eval.conformance import check_metric
from fairstream_eval.files import write_text

INTRODUCTION = """\
# How other libraries fare

The fairness metrics of fairlearn, AIF360 and torchmetrics in the
[conformance suite](conformance.md), each under the convention that it documents. None of them is a
dependency of this package. This page is written by:

```console
pip install aif360 fairlearn torchmetrics
python benchmarks/library_conformance.py docs/library-conformance.md
```

The [laws](conformance.md#the-laws-for-metrics) that a metric breaks fall into three classes. One
example is shown for each fault, with each row of its log as (group, label, prediction).

- **Convention:** the behaviour follows from the library's own formula or docstring, so it is not
  a fault. One such case is `one_group`: a lone group is both the lowest and the highest, and so
  scores as perfectly fair.
- **Unchecked input:** it gives a number for input that is probably a mistake, or that it was not
  written for. Valid 0/1 input is not affected.
- **Fault:** on valid input, it gives a number that its own formula does not, and its docstring
  does not say so. The suite does not count a warning as a refusal.
"""
ON_INPUT = {"label_encodings", "binary_predictions", "missing_groups", "aligned_columns"}
CLASSES = "Fault", "Convention", "Unchecked input"


@dataclass
class Entry:
    original: object
    notion: str
    convention: dict
    adapted: object = None  # in the suite's form, if the original is not
    documented: dict = field(default_factory=dict)  # law -> words from the docstring

    def run(self):
        """The number of laws kept, and the failures by class."""
        report = check_metric(self.adapted or self.original, self.notion, **self.convention)
        docstring = " ".join((inspect.getdoc(self.original) or "").split())
        for quote in self.documented.values():
            if quote not in docstring:
                raise SystemExit(f"{self.original.__name__} no longer says {quote!r}")
        return len(report.passed), {
            kind: [failure for failure in report.failures if self.classify(failure.name) == kind]
            for kind in CLASSES
        }

    def classify(self, law):
        # A batch function sees only the groups that occur, so its formula covers a single one.
        lone_group = law == "one_group" and self.adapted is not StreamingTorch
        if law in self.documented or (lone_group and "protected" not in self.convention):
            return "Convention"
        return "Unchecked input" if law in ON_INPUT else "Fault"


def of_fairlearn(function, notion, **convention):
    return Entry(function, notion, {**convention, "validates": True})


def of_aif360(function, notion, documented=(), **convention):
    def adapted(y_true, y_pred, sensitive_features):
        return function(y_true, y_pred, prot_attr=sensitive_features)

    convention |= {"protected": 0, "two_groups": True, "validates": True}
    return Entry(function, notion, convention, adapted, dict(documented))


def size_of_average_odds(y_true, y_pred, sensitive_features):
    return abs(aif360.average_odds_difference(y_true, y_pred, prot_attr=sensitive_features))


def in_torch(function, y_true, y_pred, sensitive_features):
    groups = torch.tensor(np.unique(sensitive_features, return_inverse=True)[1])
    target = [torch.tensor(y_true)] if function is torchmetrics.equal_opportunity else []
    [value] = function(torch.tensor(y_pred), *target, groups).values()
    return value


class StreamingTorch:
    def __init__(self):
        self.metric = BinaryFairness(num_groups=2, task="demographic_parity")
        self.numbers = {}

    def update(self, y_true, y_pred, group):
        self.update_many([y_true], [y_pred], [group])

    def update_many(self, y_true, y_pred, groups):
        numbers = [self.numbers.setdefault(group, len(self.numbers)) for group in groups]
        self.metric.update(torch.tensor(y_pred), None, torch.tensor(numbers))

    def get(self):
        [value] = self.metric.compute().values()
        return value


def libraries():
    """Each library's name, how it is called, and its entries."""
    yield (
        "fairlearn",
        "The functions are checked as they are.",
        [
            of_fairlearn(fairlearn.demographic_parity_difference, "demographic_parity"),
            of_fairlearn(fairlearn.demographic_parity_ratio, "demographic_parity", ratio=True),
            of_fairlearn(fairlearn.equal_opportunity_difference, "equal_opportunity"),
            of_fairlearn(fairlearn.false_positive_rate_difference, "equal_fpr"),
            of_fairlearn(fairlearn.equalized_odds_difference, "equalized_odds"),
        ],
    )

    zero_division = "Sets the value to return when there is a zero division."
    average = "Returns the average of the difference in FPR and TPR"
    agreement = "tiny_logs", "long_logs", "near_equal_rates", "extreme_rates"
    odds = of_aif360(
        aif360.average_odds_difference, "equalized_odds", dict.fromkeys(agreement, average)
    )
    odds.adapted = size_of_average_odds
    how = (
        "The functions of `aif360.sklearn.metrics`, with the groups as `prot_attr` and the default"
        " `priv_group=1`. `average_odds_difference` is a mean of signed gaps, not equalized odds."
        " Its absolute value is checked as that notion to show how the two differ."
    )
    yield (
        "aif360",
        how,
        [
            of_aif360(aif360.statistical_parity_difference, "demographic_parity", signed=True),
            of_aif360(
                aif360.disparate_impact_ratio,
                "disparate_impact",
                dict.fromkeys([*agreement, "undefined_rates"], zero_division),
                ratio=True,
            ),
            of_aif360(aif360.equal_opportunity_difference, "equal_opportunity", signed=True),
            odds,
        ],
    )

    float32 = {"ratio": True, "tolerance": 1e-6}
    how = (
        "The tolerance is float32's. An adapter makes tensors and numbers the groups, so the laws"
        " on input would test the adapter and are left out."
    )
    functions = torchmetrics.demographic_parity, torchmetrics.equal_opportunity
    yield (
        "torchmetrics",
        how,
        [
            *(Entry(f, f.__name__, float32, partial(in_torch, f)) for f in functions),
            Entry(
                BinaryFairness, "demographic_parity", float32 | {"two_groups": True}, StreamingTorch
            ),
        ],
    )


def in_words(counterexample):
    """A counterexample's table and values as one sentence."""
    _, *lines, expected, actual = filter(None, counterexample.splitlines())
    rows = [f"({', '.join(line.split())})" for line in lines if not line.endswith(":")]
    expected, actual = (line.partition(":")[2].strip() for line in (expected, actual))
    return f"On the log {' and '.join(rows)} it gives {actual}, and should be {expected}."


def section(library, how, entries):
    rows, findings = [], {}
    for entry in entries:
        name = f"`{entry.original.__name__}`"
        kept, failures = entry.run()
        declared = ", ".join(f"`{k}={v}`" for k, v in entry.convention.items() if k != "validates")
        broken = [", ".join(f"`{f.name}`" for f in failures[kind]) for kind in CLASSES]
        rows.append([name, declared, kept, *broken])
        for quote in entry.documented.values():
            findings[quote] = f'The docstring of {name} says: "{quote}"'
        for failure in failures["Fault"]:
            example = in_words(failure.counterexample)
            finding = f"{name} breaks `{failure.name}`. {failure.reason} {example}"
            findings.setdefault(failure.name, finding)
    table = tabulate(rows, ["Metric", "Declared", "Laws kept", *CLASSES], tablefmt="github")
    how, *notes = (textwrap.fill(text, 100) for text in (how, *findings.values()))
    return "\n\n".join([f"## {library} {version(library)}", how, table, *notes])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("page")
    page = parser.parse_args().page
    sections = [section(*library) for library in libraries()]
    write_text(page, "\n".join([INTRODUCTION, *(f"{text}\n" for text in sections)]))
