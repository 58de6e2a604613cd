"""The best balanced accuracy that any rule on the visible columns reaches within a fairness limit.

The chance of a positive label, given all that a learner sees, is computed from the network by
variable elimination. It is never estimated from sampled labels, which would flatter the rule
wherever visible rows seldom repeat. The best rule then accepts each group's rows in the order of
that chance, so only the groups' rates are left to choose.
"""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import reduce
from math import nan, prod
from string import ascii_letters
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fairstream_eval.scenario import draws
from fairstream_eval.scenario.concepts import LABEL, Drawn, Network, Node
from fairstream_eval.scenario.draws import Floats

# For each metric, whether rows with a negative and with a positive label enter its rate.
COUNTED_LABELS = {"demographic_parity": (1.0, 1.0), "equal_opportunity": (0.0, 1.0)}
_MOST_CELLS = 2**22  # No table that is built during an elimination is larger.
_DRAWN_ROWS, _KEPT_ROWS, _ROWS_AT_ONCE = 2**18, 2**17, 2**9
_ROW = None  # This names the axis of a factor that runs over sampled rows.

_Factor = tuple[tuple[str | None, ...], Floats]  # A table comes after the names of its axes.
GroupOf = Callable[[Drawn], NDArray[Any]]


class _TooLargeError(Exception):
    """An elimination would need a table of more than `_MOST_CELLS`."""


@dataclass(frozen=True, eq=False)
class Cases:
    """The kinds of row that a rule can usefully tell apart, under one or more concepts.

    Attributes:
        groups: The group of each case.
        chances: Concept x case x label: the chance that a row is this case and has this label.
    """

    groups: NDArray[Any]
    chances: Floats

    def best_accuracy(self, shares: Floats, metric: str, limit: float) -> float:
        """The best balanced accuracy when the concepts are mixed in these shares."""
        chances = np.einsum("c,cxy->xy", shares, self.chances)
        negative, positive = chances.sum(axis=0)
        if not (negative > 0 and positive > 0):
            return nan
        gains = chances[:, 1] / positive - chances[:, 0] / negative
        counted = (chances * COUNTED_LABELS[metric]).sum(axis=1)
        cases = np.flatnonzero(counted)
        cases = cases[np.lexsort((-gains[cases] / counted[cases], self.groups[cases]))]
        curves = []  # Each group's gain is a concave function of its rate.
        for own in np.split(cases, np.flatnonzero(np.diff(self.groups[cases])) + 1):
            rates, gain = np.append(0, counted[own].cumsum()), np.append(0, gains[own].cumsum())
            curves.append((rates / rates[-1], gain, rates[gain.argmax()] / rates[-1]))
        # Given the lowest rate allowed, each group goes as near to its own best rate as it may.
        # The total is concave in that lowest rate, so a grid can close in on its maximum.
        low, high = 0.0, 1.0
        for _ in range(5):
            lowest = np.linspace(low, high, 65)
            total = np.zeros(len(lowest))
            for rates, gain, top in curves:
                total += np.interp(np.clip(top, lowest, lowest + limit), rates, gain)
            low, high = lowest.take([total.argmax() - 1, total.argmax() + 1], mode="clip")
        return float(0.5 + total.max() / 2)


def find_cases(
    networks: Sequence[Network], visible: Collection[str], grouped: Iterable[str], group_of: GroupOf
) -> Cases:
    """All cases if they are few enough, or else a weighted sample of them.

    Args:
        networks: Concepts that a stretch of the stream mixes.
        visible: The columns that a learner gets.
        grouped: Those of them that decide the group.
        group_of: Gives the group of drawn rows.

    Returns:
        The cases. There are none if the hidden columns are too entangled to be summed out.
    """
    networks = [network.ancestry([*visible, LABEL]) for network in networks]
    telling = _telling_columns(networks, visible)
    shown = [name for name in visible if name in telling or name in grouped]
    try:
        tables = [_eliminate(_factors(n.ancestry([*shown, LABEL]).nodes), shown) for n in networks]
    except _TooLargeError:
        try:
            return _sampled_cases(networks, telling, shown, group_of)
        except _TooLargeError:
            return Cases(np.empty(0, np.uint8), np.empty((len(networks), 0, 2)))
    chances = np.reshape(tables, (len(networks), -1, 2))
    possible = np.flatnonzero(chances.any(axis=(0, 2)))
    codes: Any = np.unravel_index(possible, tables[0].shape[:-1])
    return Cases(group_of(dict(zip(shown, codes, strict=True))), chances[:, possible])


def _telling_columns(networks: Sequence[Network], visible: Collection[str]) -> set[str]:
    """The label's Markov blanket, widened through hidden columns.

    In a mixture, the columns whose tables differ tell which concept a row came from, so they
    count too. Given all of these, no other visible column says anything about the label.
    """
    families = [{name, *node.parents} for n in networks for name, node in n.nodes.items()]
    found = {LABEL}
    for network in networks:
        for name, node in network.nodes.items():
            if any(other.nodes.get(name) is not node for other in networks):
                found |= {name, *node.parents}
    while True:
        hidden = found.difference(visible)
        wider = found.union(*(family for family in families if family & hidden))
        if wider == found:
            return found
        found = wider


def _sampled_cases(
    networks: Sequence[Network], telling: set[str], shown: Sequence[str], group_of: GroupOf
) -> Cases:
    """Sampled rows as cases, with as many for a rare group or label as the draws allow."""
    parts, densities = [], []
    for network in networks:
        drawn = network.ancestry([*shown, LABEL]).draw(draws.bits(), _DRAWN_ROWS)
        kinds = group_of(drawn).astype(np.intp) * 2 + drawn[LABEL]
        counts = np.bincount(kinds, minlength=512)
        kept_shares = np.minimum(_KEPT_ROWS / np.count_nonzero(counts) / np.maximum(counts, 1), 1)
        kept = draws.uniform(draws.bits(1), _DRAWN_ROWS) < kept_shares[kinds]
        parts.append({name: drawn[name][kept] for name in shown})
        densities.append(_DRAWN_ROWS * kept_shares.reshape(-1, 2))
    rows = {name: np.concatenate([part[name] for part in parts]) for name in shown}
    groups = group_of(rows)
    likelihoods = np.empty((len(networks), len(groups), 2))
    for network, own in zip(networks, likelihoods, strict=True):
        # The other tables are the same for every concept and label, so they cancel below.
        nodes = {k: node for k, node in network.nodes.items() if {k, *node.parents} <= telling}
        for start in range(0, len(groups), _ROWS_AT_ONCE):
            block = slice(start, start + _ROWS_AT_ONCE)
            seen = {name: codes[block] for name, codes in rows.items()}
            factors = [_given(factor, seen) for factor in _factors(nodes)]
            own[block] = _eliminate([*factors, ((_ROW,), np.ones(len(groups[block])))], [_ROW])
    expected = (likelihoods * np.array(densities)[:, groups]).sum(axis=(0, 2))
    if not expected.all():  # The product of hundreds of chances has underflowed.
        raise _TooLargeError
    return Cases(groups, likelihoods / expected[:, None])


def _factors(nodes: Mapping[str, Node]) -> list[_Factor]:
    return [((*node.parents, name), node.table) for name, node in nodes.items()]


def _given(factor: _Factor, seen: Drawn) -> _Factor:
    """The factor at each row's values of the columns that are seen."""
    names, table = factor
    axes = [axis for axis, name in enumerate(names) if name in seen]
    if not axes:
        return factor
    table = np.moveaxis(table, axes, range(len(axes)))
    if prod(table.shape[len(axes) :]) * _ROWS_AT_ONCE > _MOST_CELLS:
        raise _TooLargeError
    rows = tuple(seen[name] for name in names if name in seen)
    return (_ROW, *(name for name in names if name not in seen)), table[rows]


def _eliminate(factors: list[_Factor], kept: Sequence[str | None]) -> Floats:
    """The product of the factors, summed over all axes but those in `kept` and then the label."""
    sizes = {k: n for names, table in factors for k, n in zip(names, table.shape, strict=True)}

    def cells(names: Iterable[str | None]) -> int:
        return prod(max(sizes[name], 2) for name in names)

    def multiply(left: _Factor, right: _Factor) -> _Factor:
        names = tuple(dict.fromkeys(left[0] + right[0]))
        if cells(names) > _MOST_CELLS:
            raise _TooLargeError
        letters = dict(zip(names, ascii_letters, strict=False))
        one, other, both = ("".join(letters[k] for k in own) for own in (left[0], right[0], names))
        return names, np.einsum(f"{one},{other}->{both}", left[1], right[1])

    if cells(wanted := [*kept, LABEL]) > _MOST_CELLS:
        raise _TooLargeError
    while True:
        neighbours: dict[str | None, set[str | None]] = defaultdict(set)
        for names, _ in factors:
            for name in names:
                if name not in wanted:
                    neighbours[name].update(names)
        if not neighbours:
            names, table = reduce(multiply, factors)
            return table.transpose([names.index(name) for name in wanted])
        cheapest = min(neighbours, key=lambda name: cells(neighbours[name]))
        names, table = reduce(multiply, [factor for factor in factors if cheapest in factor[0]])
        factors = [factor for factor in factors if cheapest not in factor[0]]
        factors.append((tuple(k for k in names if k != cheapest), table.sum(names.index(cheapest))))
