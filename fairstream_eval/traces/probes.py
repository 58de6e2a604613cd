"""What frozen copies of a learner answered during its run."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

FOLDS = 4
FEWEST_PARTS = 3  # A probe that reuses a table's rows reads ahead by at most a third of them.
REFUSED, ACCEPTED, UNANSWERED = range(3)


@dataclass(frozen=True, eq=False)
class Probes:
    """One probe for each stretch of rows: the answers of the model at one checkpoint in it.

    A probe is made of `FOLDS` independent samples, whose disagreement shows its noise. Rare groups
    and labels are asked about more often than they occur, so answers are counted with weights that
    undo this. Any rate, of any set of groups, can be read from the counts.

    Attributes:
        edges: Stretch k is the rows from `edges[k]` up to `edges[k + 1]`.
        counts: The weighted answers, as stretch x fold x group x label x answer.
        asked: The number of questions, as stretch x group.
        flips: For each stretch, the people whose answer changes when only their group does, and
            all who got an answer. It is None unless the flip rate was asked for.
        reused: Whether the questions are a table's own rows, which the probes share.
        stateful: Whether answering changes the model, so that each question needed its own copy.
        obstacle: Why there are no probes, if there are none, and the remedy.
        further: On a table that drifts, `counts` plus the answers about rows that have drifted.
    """

    edges: NDArray[np.int64]
    counts: NDArray[np.float64]
    asked: NDArray[np.int64]
    flips: NDArray[np.float64] | None = None
    reused: bool = False
    stateful: bool = False
    obstacle: str = ""
    further: NDArray[np.float64] | None = None

    def __bool__(self) -> bool:
        """Whether the run is judged on its probes, and not on its log."""
        return self.reused or not self.obstacle

    @classmethod
    def of_independent_rows(cls, edges: NDArray[np.int64], counts: NDArray[np.int64]) -> Self:
        """Probes from plain counts, whose rows are dealt to the folds at random.

        Args:
            edges: The first row of each stretch, and the end of the last.
            counts: Rows by stretch, group, label and prediction.

        Returns:
            One probe for each stretch.
        """
        # The legacy generator is the one whose stream NumPy never changes.
        dealer, left = np.random.RandomState(0), counts.astype(np.int64)
        folds = np.zeros((len(counts), FOLDS, counts.shape[1], 2, 3))
        for fold in range(FOLDS):
            dealt = dealer.binomial(left, 1 / (FOLDS - fold))
            folds[:, fold, ..., :UNANSWERED] = dealt
            left = left - dealt
        return cls(edges, folds, counts.sum(axis=(2, 3), dtype=np.int64))

    @classmethod
    def impossible(cls, n_groups: int, obstacle: str, of_the_table: bool = False) -> Self:
        """No probes at all.

        Args:
            n_groups: The number of groups in the stream.
            obstacle: Why the learner could not be probed, and the remedy.
            of_the_table: Whether the table is at fault, so that the log proves no fairness either.

        Returns:
            Probes without any stretch.
        """
        counts, asked = np.zeros((0, FOLDS, n_groups, 2, 3)), np.zeros((0, n_groups), np.int64)
        return cls(np.zeros(1, np.int64), counts, asked, reused=of_the_table, obstacle=obstacle)
