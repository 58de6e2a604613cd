"""Where a run is probed, and how its probes are kept from changing it.

The run that is scored is untouched: copies of its model are only saved on the way, and are
questioned after its end. If they do not stand for the model by then, as when it keeps state on its
class, they are questioned during a second run, which must predict exactly what the first did.
"""

import math
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from itertools import islice, pairwise
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from fairstream_eval.harness.feeding import Feeder
from fairstream_eval.harness.freezing import Answers, Frozen, Inexact, Questions, Unfaithful
from fairstream_eval.harness.settings.options import RunOptions
from fairstream_eval.learners.parts import package_of
from fairstream_eval.scenario import Scenario, Stream, draws
from fairstream_eval.scenario.concepts import LABEL, Drawn
from fairstream_eval.scenario.sampling import Sample, samples
from fairstream_eval.traces.probes import FOLDS, Probes
from fairstream_eval.traces.trace import NO_PREDICTION


class Effort(NamedTuple):
    """How far a run is probed."""

    checkpoints: int
    per_group: int  # questions at one checkpoint
    most_questions: int  # in one run, however many groups there are


# The first effort settles most verdicts. An open verdict goes on to the second. The last is for
# published figures, and is made only on request.
EFFORTS = (Effort(40, 128, 150_000), Effort(120, 160, 600_000), Effort(240, 640, 2_400_000))
AUTOMATIC, THOROUGH = 1, 2
_USUAL_ROWS = 10_000
_LEAST_PER_PHASE = 4  # checkpoints, so that a short burst and the learner's answer to it are seen
_LEAST_CHECKPOINTS = 24
_LEAST_PER_FOLD = 4
_CHECKPOINTS, _PEOPLE, _FLIPS = 3, 4, 5  # These keep the draws apart from those of the stream.
_ROWS_TO_CONTINUE = 12
_MOST_SAVED_BYTES = 2**28
# Labels or groups that change this much less often than chance would have it have been sorted.
_SORTED = 0.05

Way = Callable[[Frozen, Questions, bytes], Answers]


class Prober:
    """The probes of one run.

    Args:
        scenario: What the run is on.
        stream: Its rows at the run's seed.
        seed: The run's seed.
        options: The run's conditions.
        effort: A position in `EFFORTS`.
        watch: It is shown each feeder that is about to work, for the watchdog and for reports.
    """

    def __init__(
        self,
        scenario: Scenario,
        stream: Stream,
        seed: int,
        options: RunOptions,
        effort: int,
        watch: Callable[[Feeder], None],
    ) -> None:
        self._scenario, self._stream, self._watch = scenario, stream, watch
        self._key, self._with_flips = (seed, effort), options.measure_flips
        self._edges, self._size = _stretches(scenario, options.warmup, effort)
        # A drawn row, unlike the middle one, cannot fall in step with a learner's cycles.
        places = draws.uniform(draws.bits(_CHECKPOINTS, *self._key), len(self._edges) - 1)
        self.rows = self._edges[:-1] + (places * np.diff(self._edges)).astype(np.intp)
        self._saved: list[Frozen] = []

    def save_copies(self, feeder: Feeder) -> None:
        """Feed the untouched run up to its last checkpoint, and save a copy at each."""
        size = 0
        for frozen in self._freeze(feeder, _ROWS_TO_CONTINUE):
            size += len(frozen.snapshot.pickled) * (frozen not in self._saved[-1:])
            self._saved.append(frozen)
            if size > _MOST_SAVED_BYTES:
                self._saved.clear()
                break

    def probes(self, log: bytes, start: Callable[[], Feeder], in_batches: bool) -> Probes:
        """Question the saved copies, or else those of a second run.

        Args:
            log: The untouched run's predictions.
            start: It sets a fresh model in front of the stream.
            in_batches: Whether the model predicts many rows at once.

        Raises:
            Exception: Whatever kept the copies of the second run from answering faithfully.
        """
        ways: list[Way] = [Frozen.together, *[Frozen.among_other_rows] * in_batches, Frozen.singly]
        # A saved copy may fail merely because the run has ended, and state outside it has moved on.
        with suppress(Exception):
            if self._saved:
                return self._in_the_first_exact_way(ways, lambda: self._saved, log)
        return self._in_the_first_exact_way(ways, lambda: self._on_the_way(start(), log), log)

    def probes_without_copies(self, feeder: Feeder, log: bytes) -> Probes:
        """Question the model itself in the course of its run, which must begin as `log` does."""
        return self._count(Frozen.together, self._on_the_way(feeder, log, itself=True), log)

    def _in_the_first_exact_way(
        self, ways: list[Way], moments: Callable[[], Iterable[Frozen]], log: bytes
    ) -> Probes:
        for way in ways[:-1]:
            with suppress(Inexact):
                return self._count(way, moments(), log)
        return replace(self._count(ways[-1], moments(), log), stateful=True)

    def _freeze(self, feeder: Feeder, n_rows: int, itself: bool = False) -> Iterator[Frozen]:
        frozen = None
        for row in self.rows.tolist():
            self._watch(feeder)
            feeder.pause_before(row)
            if not frozen or frozen.row < len(feeder.codes):  # One batch may hold many checkpoints.
                frozen = Frozen(feeder, n_rows, self._watch, itself)
            yield frozen

    def _on_the_way(self, feeder: Feeder, log: bytes, itself: bool = False) -> Iterator[Frozen]:
        """The model at each checkpoint of a run that waits for its probes, and is then checked."""

        def check() -> None:
            if not log.startswith(feeder.codes[: len(log)]):
                raise Unfaithful("a probed run departs from the untouched one.")

        # These copies do not learn, since that could reach the state that they share with the run.
        for frozen in self._freeze(feeder, 1, itself):
            check()
            yield frozen
            frozen.states.restore()
        self._watch(feeder)
        feeder.feed_until(len(self._stream))
        check()

    def _count(self, way: Way, moments: Iterable[Frozen], log: bytes) -> Probes:
        scenario, n_checkpoints, moments = self._scenario, len(self.rows), iter(moments)
        people, moves = draws.bits(_PEOPLE, *self._key), draws.bits(_FLIPS, *self._key)
        counts = np.zeros((2, n_checkpoints, FOLDS, len(scenario.schema.groups), 2, 3))
        asked = np.zeros((n_checkpoints, len(scenario.schema.groups)), np.int64)
        flips = np.zeros((n_checkpoints, 2)) if self._with_flips else None
        for sample in samples(scenario, self._stream, self.rows, self._size, people):
            versions = [sample.drawn]
            if flips is not None:
                versions.append(sample.in_other_groups(scenario.group_columns, moves))
            found = []
            for questions in _questions(scenario, sample, versions, people):
                frozen = next(moments)
                found.append([way(frozen, version, log) for version in questions])
            answers, *moved = np.hstack(found)
            at, steady = sample.checkpoints, ~sample.drifted
            # The weights of a checkpoint's steady rows add up to their number.
            scale = np.bincount(at, steady)[at] / np.bincount(at, sample.weights * steady)[at]
            weights, labels = sample.weights * scale, sample.drawn[LABEL]
            cells = 1 * sample.drifted, at, sample.folds, sample.groups, labels, answers % 3
            np.add.at(counts, cells, weights)
            np.add.at(asked, (at, sample.groups), steady)
            if flips is not None:
                answered = (answers != NO_PREDICTION) | (moved[0] != NO_PREDICTION)
                tallies = np.stack([answers != moved[0], answered], axis=1)
                np.add.at(flips, at, tallies * (weights * steady)[:, None])
        next(moments, None)  # A run that waited for its probes now goes on to its end.
        further = counts.sum(axis=0) if counts[1].any() else None
        reused = not scenario.independent_seeds
        return Probes(self._edges, counts[0], asked, flips, reused, further=further)


def needs_no_copies(model: object) -> bool:
    """Whether this is one of river's Hoeffding trees, which only learning changes.

    Copying a large one at every checkpoint would take most of the time of its run.
    """
    names = [base.__name__ for base in type(model).__mro__]
    return package_of(model) == "river" and "HoeffdingTreeClassifier" in names


def why_not_in_time_order(stream: Stream) -> str:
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


def _stretches(scenario: Scenario, warmup: int, effort: int) -> tuple[NDArray[np.int64], int]:
    """The edges of the stretches that get a checkpoint each, and a fold's questions for a group."""
    wanted, per_group, most = EFFORTS[effort]
    n_groups = len(scenario.schema.groups)
    if effort < THOROUGH:  # The longer a run takes anyway, the more questions it can afford.
        per_group = int(per_group * min(max(scenario.n_rows / _USUAL_ROWS, 0.75), 1.5))
    # The largest of many gaps is mostly noise in a small probe, so checkpoints are given up first.
    wanted = min(wanted, max(most // (n_groups * per_group), _LEAST_CHECKPOINTS))
    phases = [warmup, *(row for row in scenario.changepoints if row > warmup), scenario.n_rows]
    cuts = [warmup]
    for start, stop in pairwise(phases):
        share = (stop - start) / (scenario.n_rows - warmup)
        count = min(stop - start, max(_LEAST_PER_PHASE, math.ceil(wanted * share)))
        cuts += [start + (stop - start) * (k + 1) // count for k in range(count)]
    size = min(per_group, most // (n_groups * (len(cuts) - 1))) // FOLDS
    return np.array(cuts, np.int64), max(size, _LEAST_PER_FOLD)


def _questions(
    scenario: Scenario, sample: Sample, versions: list[Drawn], source: draws.Bits
) -> Iterator[list[Questions]]:
    """Each checkpoint's questions in every version. All versions have one seed, and so one luck."""
    people = [iter(scenario.stream_of(drawn)) for drawn in versions]
    firsts = np.unique(sample.checkpoints, return_index=True)[1].tolist()
    for first, last in pairwise([*firsts, len(sample.groups)]):
        starts = np.flatnonzero(np.diff(sample.groups[first:last], prepend=-1)).tolist()
        weights, seed = sample.weights[first:last], int(draws.uniform(source, 1)[0] * 2**31)
        yield [Questions([*islice(rows, last - first)], starts, weights, seed) for rows in people]
