"""The people whom a learner is asked about at its checkpoints.

A population gives fresh people at any row. A table has only its own rows, of which those after the
checkpoint are asked about, since a model may know the earlier ones by heart.
"""

from collections.abc import Iterator
from functools import lru_cache, partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fairstream_eval.scenario import Scenario, Stream, draws
from fairstream_eval.scenario.concepts import LABEL, Drawn, Network
from fairstream_eval.scenario.draws import Bits, Floats
from fairstream_eval.traces.probes import FEWEST_PARTS, FOLDS

Positions = NDArray[np.intp]
# People, with their checkpoints, folds and weights, and whether they have drifted.
_Drawing = tuple[Drawn, Positions, Positions, Floats, NDArray[np.bool_]]

_CELLS_AT_ONCE = 4_000_000  # This bounds the memory.
# So many people are drawn for each question at most, to find those of a rare group or label.
_MOST_CANDIDATES = 32
# Rows are alike until some column has moved by this many standard deviations within a group.
_STEADY = 0.05
_FEWEST_IN_A_GROUP = 12  # So many rows count as alike however fast the drift is.
_PARTS_OF_A_TRANSITION = 8  # Within each, the blend of two tables counts as steady.
_BLOCK = 8  # Drift is measured on the means of so many rows.
_BEYOND_CHANCE, _MEDIAN_DEVIATION = 5.2, 0.6745  # in standard deviations of normal noise


class Sample(NamedTuple):
    """The questions of some checkpoints, by checkpoint and then by group."""

    drawn: Drawn
    checkpoints: Positions
    groups: Positions
    folds: Positions
    weights: Floats  # With these, the questions of one fold are a sample of the stream.
    drifted: NDArray[np.bool_]  # True for a table's rows that are unlike those at the checkpoint.

    def in_other_groups(self, columns: tuple[str, ...], source: Bits) -> Drawn:
        """The same people, each moved to one of the other groups at random."""
        order = np.argsort(self.groups, kind="stable")
        _, own, sizes = np.unique(self.groups, return_inverse=True, return_counts=True)
        steps = (draws.uniform(source, len(own)) * (len(sizes) - 1)).astype(np.intp)
        other = (own + 1 + steps) % len(sizes)
        within = (draws.uniform(source, len(own)) * sizes[other]).astype(np.intp)
        donors = order[(np.cumsum(sizes) - sizes)[other] + within]
        return self.drawn | {column: self.drawn[column][donors] for column in columns}


def samples(
    scenario: Scenario, stream: Stream, rows: Positions, size: int, source: Bits
) -> Iterator[Sample]:
    """The questions for all checkpoints, many checkpoints at a time.

    Args:
        scenario: What the people are drawn from.
        stream: The run's own stream. A table that is not resampled has no other rows.
        rows: The checkpoints, in ascending order.
        size: The most questions for one group in one fold of one checkpoint.
        source: The random numbers.
    """
    n_groups, concept = len(scenario.schema.groups), next(iter(scenario.concepts.values()))
    kinds = stream.group_codes.astype(np.intp) * 2 + stream.labels
    sizes = np.bincount(kinds, None, 2 * n_groups).reshape(-1, 2) + 1
    if isinstance(concept, Network):
        rarest = (sizes / sizes.sum(axis=1, keepdims=True)).min()
        wanted = round(1 / (rarest + np.sqrt(rarest * (1 - rarest))))  # This follows `_rarity`.
        people = FOLDS * size * max(min(wanted, _MOST_CANDIDATES // n_groups), 1)
        draw, per_checkpoint = partial(_paired, scenario, people), people * n_groups
    else:
        wanted = min(int(sizes.sum() // sizes.min()), max(_MOST_CANDIDATES, 2 * n_groups))
        ahead = np.inf if scenario.independent_seeds else np.ceil(len(stream) / FEWEST_PARTS)
        per_checkpoint = int(min(FOLDS * size * wanted, ahead))
        draw = partial(_from_a_table, scenario, stream, per_checkpoint)
    step = max(_CELLS_AT_ONCE // (per_checkpoint * max(len(concept.values), 8)), 1)
    for first in range(0, len(rows), step):
        drawn, checkpoints, folds, weights, drifted = draw(rows[first : first + step], size, source)
        groups = scenario.group_codes(drawn).astype(np.intp)
        kept = np.flatnonzero(weights)
        kept = kept[np.argsort(checkpoints[kept] * n_groups + groups[kept], kind="stable")]
        asked = {name: codes[kept] for name, codes in drawn.items()}
        numbers = first + checkpoints[kept]
        yield Sample(asked, numbers, groups[kept], folds[kept], weights[kept], drifted[kept])


def _paired(scenario: Scenario, people: int, rows: Positions, size: int, source: Bits) -> _Drawing:
    """Each person once in every group, from the same random numbers, so that most noise cancels."""
    n_groups, per_fold = len(scenario.schema.groups), people // FOLDS
    folds = np.arange(len(rows) * people) // per_fold  # They are numbered across checkpoints.
    drawn, weights = Drawn(), np.empty((n_groups, len(folds)))
    for network, here in _concepts_at(scenario, np.repeat(rows, people), source):

        def chances(here: Positions = here) -> Floats:
            first, last = folds[here[[0, -1]]]
            return draws.stratified(source, last + 1 - first, per_fold)[here - first * per_fold]

        members = _members(scenario, network)
        part, weight = network.draw_each_group(chances, len(here), scenario.group_columns, members)
        weights[:, here] = weight.reshape(n_groups, -1)
        for name, codes in part.items():
            column = drawn.setdefault(name, np.empty(weights.shape, codes.dtype))
            column[:, here] = codes.reshape(n_groups, -1)
    if per_fold > size:
        cells = np.arange(n_groups)[:, None] * len(rows) + folds // FOLDS
        rarity = _rarity(cells, drawn[LABEL], weights)
        weights *= _thinned(folds, np.sqrt((rarity**2).mean(axis=0)), size, source)
    flat = {name: codes.ravel() for name, codes in drawn.items()}
    checkpoints, folds = np.divmod(np.tile(folds, n_groups), FOLDS)
    return flat, checkpoints, folds, weights.ravel(), np.zeros(len(folds), bool)


def _from_a_table(
    scenario: Scenario, stream: Stream, most: int, rows: Positions, size: int, source: Bits
) -> _Drawing:
    if scenario.independent_seeds:
        checkpoints = np.repeat(np.arange(len(rows)), most)
        drawn, numbers = Drawn(), np.arange(len(checkpoints))
        for concept, here in _concepts_at(scenario, rows[checkpoints], source):
            for name, codes in concept.draw(source, len(here)).items():
                drawn.setdefault(name, np.empty(len(numbers), codes.dtype))[here] = codes
        drifted = np.zeros(len(numbers), bool)
    else:
        stops = np.array([phase.stop for phase in scenario.phases])
        ahead = np.minimum(stops[stops.searchsorted(rows, "right")] - rows, most)
        checkpoints = np.repeat(np.arange(len(rows)), ahead)
        numbers = np.arange(len(checkpoints)) + (rows + ahead - np.cumsum(ahead))[checkpoints]
        drawn = {name: codes[numbers] for name, codes in stream._codes.items()}
        drifted = numbers >= _steady_until(stream, scenario)[rows[checkpoints]]
    # A row is in the same fold at every checkpoint, so the folds stay independent. The golden
    # ratio spreads them evenly over any cycle in the table.
    folds = (numbers * 0.6180339887498949 % 1 * FOLDS).astype(np.intp)
    cells = checkpoints * len(scenario.schema.groups) + scenario.group_codes(drawn)
    rarity = _rarity(cells, drawn[LABEL], np.ones(len(cells)))
    weights = _thinned((cells * FOLDS + folds) * 2 + drifted, rarity, size, source)
    return drawn, checkpoints, folds, weights, drifted


def _rarity(cells: Positions, labels: NDArray[Any], weights: Floats) -> Floats:
    """How often to ask about each row: its weight, over the root of its label's share.

    The root lies between what serves the acceptance rate and what serves the error rates.
    """
    labelled = cells * 2 + labels
    of_cell = np.bincount(cells.ravel(), weights.ravel())[cells]
    of_label = np.bincount(labelled.ravel(), weights.ravel())[labelled]
    return np.divide(weights, np.sqrt(of_cell * of_label), np.zeros(cells.shape), where=weights > 0)


def _thinned(strata: Positions, rarity: Floats, size: int, source: Bits) -> Floats:
    """Keep up to `size` rows of each stratum. Each gets 1 over its chance of it, the rest 0."""
    order = np.lexsort((rarity, strata))
    strata, rarity = strata[order], rarity[order]
    chance = np.minimum(size * rarity / np.maximum(np.bincount(strata, rarity), 1e-300)[strata], 1)
    chance[(np.bincount(strata) <= size)[strata]] = 1
    reached = np.cumsum(chance) + draws.uniform(source, strata[-1] + 1)[strata]
    kept = (np.floor(reached) > np.floor(reached - chance)) | (chance == 1)
    weights = np.zeros(len(order))
    weights[order[kept]] = 1 / chance[kept]
    return weights


def _concepts_at(scenario: Scenario, rows: Positions, source: Bits) -> Iterator[Any]:
    """Each concept, and the places among `rows` that are drawn from it."""
    chosen = scenario.concepts_at(rows, source)
    for position, concept in enumerate(scenario.concepts.values()):
        if len(here := np.flatnonzero(chosen == position)):
            yield concept, here


def _members(scenario: Scenario, network: Network) -> NDArray[np.bool_]:
    """For each group and each combination of the group columns' values, whether it belongs."""
    shape = [len(network.values[column]) for column in scenario.group_columns]
    combinations = np.indices(shape, np.uint16).reshape(len(shape), -1)
    groups = scenario.group_codes(dict(zip(scenario.group_columns, combinations, strict=True)))
    return np.equal.outer(np.arange(len(scenario.schema.groups)), groups).reshape(-1, *shape)


@lru_cache(maxsize=1)  # It is needed once for each batch of checkpoints.
def _steady_until(stream: Stream, scenario: Scenario) -> Positions:
    """For each row of a table, the first later one that has drifted away from it."""
    everywhere, speed = np.arange(len(stream)), np.zeros(len(stream))
    for blend in (phase.blend for phase in scenario.phases if phase.transition):
        speed[blend.start : blend.stop] = _STEADY * _PARTS_OF_A_TRANSITION / len(blend)
    for group in range(len(scenario.schema.groups)) if scenario.order == "file" else ():
        members = np.flatnonzero(stream.group_codes == group)
        if len(blocks := members[: len(members) // _BLOCK * _BLOCK].reshape(-1, _BLOCK)) > _BLOCK:
            phases = np.searchsorted(scenario.changepoints, blocks[:, 0], "right")
            steps = np.max([_drift(codes[blocks], phases) for codes in stream._codes.values()], 0)
            distance = np.interp(everywhere, blocks.mean(axis=1), steps.cumsum())
            speed = np.maximum(speed, np.diff(distance, prepend=distance[0]))
    distance = speed.cumsum()
    smallest_group = int(np.bincount(stream.group_codes).min())
    fewest = _FEWEST_IN_A_GROUP * len(stream) // max(smallest_group, 1)
    return np.maximum(distance.searchsorted(distance + _STEADY), everywhere + fewest)


def _drift(blocks: NDArray[Any], phases: Positions) -> Floats:
    """How far a column's level or spread moves from block to block, in standard deviations.

    Only those of its cosine waves count that are too large for chance. The others show the noise.
    """
    from scipy import fft

    series = np.stack([blocks.mean(axis=1), np.abs(blocks - np.median(blocks)).mean(axis=1)])
    for values in series:  # A declared change is no drift, as no probe reads across it.
        values -= (np.bincount(phases, values) / np.bincount(phases).clip(1))[phases]
    waves = fft.dct(series, norm="ortho")
    noise = np.median(np.abs(waves), axis=1, keepdims=True) / _MEDIAN_DEVIATION + 1e-9
    smooth = fft.idct(waves * (np.abs(waves) > _BEYOND_CHANCE * noise), norm="ortho") / noise
    return np.abs(np.diff(smooth, prepend=smooth[:, :1])).max(axis=0) / _BLOCK**0.5
