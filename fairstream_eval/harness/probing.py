"""Questioning a learner at the checkpoints of its run, and counting its answers."""

from collections.abc import Callable, Iterator
from functools import cache, partial
from itertools import islice, pairwise

import numpy as np
from numpy.typing import NDArray

from fairstream_eval.harness.batch_questions import Batches, Questions
from fairstream_eval.harness.checkpoints import plan_checkpoints
from fairstream_eval.harness.feeding import Feeder
from fairstream_eval.harness.freezing import Freezer
from fairstream_eval.harness.settings.options import RunOptions
from fairstream_eval.learners.copying import NotCopyable
from fairstream_eval.scenario import Scenario, Stream, draws
from fairstream_eval.scenario.sampling import Sample, samples, stream_rows
from fairstream_eval.scenario.steady_parts import steady_edges
from fairstream_eval.traces.probes import FOLDS, Probes
from fairstream_eval.traces.trace import NO_PREDICTION

_PROBES, _FLIPS = 3, 4  # keep these draws apart from those of the stream
# Each copy is also asked the row that the model itself is about to get, this often.
_REPEATS = 8
# Labels or groups that change this much less often than chance would have it have been sorted.
_SORTED = 0.05
_NEAR = 1_500  # rows to each side of a checkpoint, from which its batches are filled


class Prober:
    """The probes of one run.

    Args:
        scenario: What the run is on.
        stream: Its rows at the run's seed.
        seed: The run's seed.
        options: The run's conditions.
        effort: A position in `checkpoints.EFFORTS`.
    """

    def __init__(
        self, scenario: Scenario, stream: Stream, seed: int, options: RunOptions, effort: int
    ) -> None:
        self._scenario, self._stream = scenario, stream
        self._source = draws.bits(_PROBES, seed, effort)
        self._moves = draws.bits(_FLIPS, seed, effort)  # so that flips change no other figure
        self._steady = steady_edges(scenario, stream)
        self._plan = plan_checkpoints(scenario, self._steady, options.warmup, effort, self._source)
        n_checkpoints, self._n_groups = len(self._plan.rows), len(scenario.schema.groups)
        self._counts = np.zeros((n_checkpoints, FOLDS, self._n_groups, 2, 3))
        self._asked = np.zeros((n_checkpoints, self._n_groups), np.int64)
        self._flips = np.zeros((n_checkpoints, 2)) if options.measure_flips else None
        self._repeats = np.zeros((n_checkpoints, _REPEATS), np.int8)

    def probe(self, feeder: Feeder, feed_until: Callable[[int], None], freezer: Freezer) -> Probes:
        """Feed the model the whole stream, and question it at each checkpoint on the way."""
        plan, scenario = self._plan, self._scenario
        obstacle = _sorted_by(self._stream) if scenario.order == "file" else ""
        batches = samples(scenario, self._stream, self._steady, plan.rows, plan.size, self._source)
        try:
            for sample in () if obstacle else batches:
                answers = self._answers(sample, feeder, freezer, feed_until)
                self._count(sample, *np.hstack([*answers]))
        except NotCopyable as error:
            obstacle = str(error)
        feed_until(len(self._stream))
        if obstacle := obstacle or self._unfaithful(feeder):
            return Probes.impossible(self._n_groups, f"The learner cannot be probed, as {obstacle}")
        reused = not scenario.independent_seeds
        return Probes(plan.edges, self._counts, self._asked, self._flips, reused, freezer.stateful)

    def _unfaithful(self, feeder: Feeder) -> str:
        """An obstacle if the copies never answered by lot, and yet not as the model then did."""
        repeats, own = self._repeats, feeder.predictions[self._plan.rows]
        # An answer in a batch may depend on the other rows.
        if feeder.model.in_batches or (repeats != repeats[:, :1]).any():
            return ""
        if np.count_nonzero(repeats[:, 0] != own) < 2:
            return ""
        return (
            "its copies answer otherwise than it does. Keep all that it knows on self, and leave"
            " none of that out in __getstate__."
        )

    def _answers(
        self, sample: Sample, feeder: Feeder, freezer: Freezer, feed_until: Callable[[int], None]
    ) -> Iterator[NDArray[np.int8]]:
        """For each checkpoint, its answers, and below them those for the people in other groups."""
        versions = [sample.drawn]
        if self._flips is not None:
            versions.append(sample.in_other_groups(self._scenario.group_columns, self._moves))
        people = [iter(self._scenario.stream_of(drawn)) for drawn in versions]
        numbers, firsts = np.unique(sample.checkpoints, return_index=True)
        rows = self._plan.rows[numbers]
        next_rows = self._scenario.stream_of(stream_rows(self._stream, rows))
        parts = pairwise([*firsts, len(sample.groups)])
        for number, row, next_row, (first, last) in zip(
            numbers, rows, next_rows, parts, strict=True
        ):
            feed_until(int(row))
            size = int(last - first)
            starts = np.flatnonzero(np.diff(sample.groups[first:last], prepend=-1))
            seed = int(draws.uniform(self._source, 1)[0] * 2**31)
            # With one seed, a person has the same luck in either group.
            asked = ([*islice(version, size), *[next_row] * _REPEATS] for version in people)
            at_once = min(feeder.batch_size, len(self._stream))
            batches = Batches(at_once, cache(partial(self._rows_near, int(row))))
            answers = np.array([freezer.answers(q, starts.tolist(), seed, batches) for q in asked])
            self._repeats[number] = answers[0, size:]
            yield answers[:, :size]

    def _rows_near(self, row: int) -> Questions:
        part = int(self._steady.searchsorted(row, "right"))
        first, after = np.clip([row - _NEAR, row + _NEAR], *self._steady[part - 1 : part + 1])
        return [*self._scenario.stream_of(stream_rows(self._stream, np.arange(first, after)))]

    def _count(self, sample: Sample, answers: NDArray[np.int8], *moved: NDArray[np.int8]) -> None:
        checkpoints, n_checkpoints = sample.checkpoints, len(self._counts)
        # A checkpoint's weights add up to its number of questions.
        scale = (
            np.bincount(checkpoints)[checkpoints]
            / np.bincount(checkpoints, sample.weights)[checkpoints]
        )
        weights = sample.weights * scale
        cells = checkpoints, sample.folds, sample.groups, sample.labels, answers % 3
        np.add.at(self._counts, cells, weights)
        np.add.at(self._asked, (checkpoints, sample.groups), 1)
        if self._flips is not None:
            self._flips[:, 0] += np.bincount(
                checkpoints, weights * (answers != moved[0]), n_checkpoints
            )
            answered = (answers != NO_PREDICTION) | (moved[0] != NO_PREDICTION)
            self._flips[:, 1] += np.bincount(checkpoints, weights * answered, n_checkpoints)


def _sorted_by(stream: Stream) -> str:
    """An obstacle if labels or groups come in blocks, within which any answers can look fair."""
    for name, codes in (("label", stream.labels.view(np.uint8)), ("group", stream.group_codes)):
        by_chance = len(codes) * (1 - ((np.bincount(codes) / len(codes)) ** 2).sum())
        changes = sum(np.count_nonzero(np.diff(p)) for p in np.split(codes, stream.changepoints))
        if changes < _SORTED * by_chance:
            return (
                f"the table's rows are sorted by their {name}, and not by time. Name its time"
                ' column with the key "time", or set order = "shuffled".'
            )
    return ""
