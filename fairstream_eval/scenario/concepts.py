"""Concepts: the distributions that a stream is drawn from, and the ways to change them.

A concept is either a Bayesian network or the rows of a table. Both hold each cell as a code, which
is the position of its value among those of its column.
"""

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import reduce
from graphlib import CycleError, TopologicalSorter
from math import prod
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from fairstream_eval.errors import InputError
from fairstream_eval.scenario import declaration as d
from fairstream_eval.scenario import draws
from fairstream_eval.scenario.draws import Bits, Codes, Floats
from fairstream_eval.traces.groups import select

LABEL = ""  # The label is drawn under this name, which no declared column can have.
Value = str | float
Values = Mapping[str, tuple[Value, ...]]  # A column's values are all text or all numbers.
Mask = NDArray[np.bool_]
Where = Mapping[str, Mask]  # A subgroup is the rows that have a marked value in each column.
Terms = Mapping[str, Floats]  # This is what each value of some columns adds to a sum.
# A column has a list of shifts for each concept.
Shifts = Mapping[str, Collection[Sequence[float]]]
Drawn = dict[str, Codes]  # Each column has one code for each row.


def is_text(values: tuple[Value, ...]) -> bool:
    """Whether these are the names of categories, and not numbers."""
    return isinstance(values[0], str)


def parse_subgroup(declared: object, values: Values) -> Where:
    """The subgroup that a `where` declares."""
    where = {}
    for name, chosen in d.mapping(declared).items():
        column = d.column(name, values)
        with d.at(name):
            where[column] = select(chosen, values[column])
    return where


def in_subgroup(where: Where, drawn: Mapping[str, Codes], n_rows: int) -> Mask:
    """Which of the rows are in the subgroup."""
    inside = np.ones(n_rows, bool)
    for name, mask in where.items():
        inside &= mask[drawn[name]]
    return inside


def _plus(value: Any, by: float) -> Any:
    """The sum as it would be written down, in which 0.7 and 0.1 make 0.8."""
    return value + by if isinstance(value + by, int) else float(f"{value + by:.15g}")


def _reachable(
    values: tuple[Value, ...], shifts: Collection[Sequence[float]], most: int
) -> tuple[Value, ...]:
    """The values and all that the shifts can make of them, in ascending order with NaN last."""
    if not shifts:
        return values
    known = [value for value in values if value == value]
    found = set(known)
    for own in shifts:
        reached = set(known)
        for by in own:
            reached |= {_plus(value, by) for value in reached}
            found |= reached
            d.check_size(len(found), "values of a shifted column", most)
    return (*sorted(found), *(value for value in values if value != value))


def _nearest(values: Sequence[Value], wanted: Sequence[Value]) -> NDArray[np.intp]:
    """The position of each wanted value, or else that of the nearest number."""
    if wanted == values:
        return np.arange(len(values))
    positions = {value: position for position, value in enumerate(values)}
    order = np.argsort(numbers := np.array(values, float))
    middles = (numbers[order][:-1] + numbers[order][1:]) / 2
    nearest = order[np.searchsorted(middles, np.array(wanted, float), "right")]
    return np.array([positions.get(v, near) for v, near in zip(wanted, nearest, strict=True)])


_CENSUS_ROWS = 2**16


@dataclass(frozen=True, eq=False)
class Node:
    parents: tuple[str, ...]
    table: Floats  # It has an axis for each parent, and a last one for the column's own shares.
    weights: tuple[float, ...] = ()  # If the column is a sum, these are its parents' weights.

    @property
    def lines(self) -> Floats:
        return self.table.reshape(-1, self.table.shape[-1])

    def line_numbers(self, drawn: Drawn, n_rows: int) -> NDArray[np.intp]:
        """The line that holds for each row, given its parents."""
        numbers = np.zeros(n_rows, np.intp)
        for parent, size in zip(self.parents, self.table.shape, strict=False):
            numbers *= size
            numbers += drawn[parent]
        return numbers


def parents_first(parents: Mapping[str, Iterable[str]]) -> list[str]:
    """The columns by generation, and within one in the order given."""
    depth: dict[str, int] = {}
    try:
        for name in TopologicalSorter(parents).static_order():
            depth[name] = 1 + max((depth[parent] for parent in parents[name]), default=0)
    except CycleError as error:
        circle = " -> ".join(error.args[1])
        raise InputError(f"a column cannot depend on itself, as it would in {circle}.") from None
    return sorted(parents, key=depth.__getitem__)


def check_table(shape: tuple[int, ...], other_cells: int) -> None:
    d.check_size(len(shape) - 1, "parents", d.MAX_PARENTS)
    cells = other_cells + prod(shape)
    d.check_size(cells, "table cells", d.MAX_TABLE_CELLS, "Use fewer parents or values.")


def sum_table(
    parents: Sequence[tuple[Value, ...]], weights: Sequence[float], other_cells: int
) -> tuple[tuple[Value, ...], Floats]:
    """The values of a weighted sum of columns, and a table that leaves one in each line."""
    sizes = tuple(map(len, parents))
    check_table((*sizes, 1), other_cells)
    terms = [np.array(own, float) * weight for own, weight in zip(parents, weights, strict=True)]
    distinct, codes = np.unique(_all_sums(terms).ravel(), return_inverse=True)
    d.check_size(len(distinct), "values", d.MAX_VALUES)
    check_table((*sizes, len(distinct)), other_cells)
    values = tuple(int(value) if value.is_integer() else value for value in distinct.tolist())
    return values, np.eye(len(values))[codes].reshape(*sizes, -1)


def _all_sums(terms: Iterable[Floats]) -> Floats:
    """An axis for each column. The sums are rounded, so that 0.1 and 0.2 make 0.3."""
    return reduce(np.add.outer, terms, np.zeros(())).round(9)


@dataclass(frozen=True, eq=False)
class Network:
    """A concept in which a change to one column flows on to those that depend on it."""

    values: Values
    nodes: Mapping[str, Node]

    def labelled(self, target: str, positive: Mask, where: Where) -> Self:
        """With these values of the target as the positive class, in the subgroup."""
        table = np.column_stack([~positive, positive]).astype(float)
        if LABEL not in self.nodes:
            return self._with({LABEL: Node((target,), table)})
        return self._relabelled((target,), table, where)

    def ruled(self, terms: Terms, is_positive: Callable[[Floats], Mask], where: Where) -> Self:
        """With a label that depends on the sum of these terms alone, in the subgroup."""
        check_table((*map(len, terms.values()), 2), self._cells)
        table = np.eye(2)[is_positive(_all_sums(terms.values())).astype(np.intp)]
        if not where:
            return self._with({LABEL: Node(tuple(terms), table)})
        return self._relabelled(tuple(terms), table, where)

    def noisy(self, chances: Floats, where: Where) -> Self:
        """With a negative and a positive label flipped at these chances, in the subgroup."""
        node, inside = self._split(LABEL, where)
        flipped = node.table * chances
        table = np.where(inside, node.table - flipped + flipped[..., ::-1], node.table)
        return self._with({LABEL: Node(node.parents, table)})

    def widened(self, shifts: Shifts) -> Self:
        """The same distribution, whose columns also list each value that the shifts can reach."""
        values, nodes = dict(self.values), dict(self.nodes)
        for name in self._order():
            node, own = nodes[name], values[name]
            cells = sum(other.table.size for other in nodes.values()) - node.table.size
            parents, table = [values[parent] for parent in node.parents], node.table
            if node.weights:
                own, table = sum_table(parents, node.weights, cells)
            values[name] = _reachable(own, shifts.get(name, ()), d.MAX_VALUES)
            check_table((*map(len, parents), len(values[name])), cells)
            # No shares were declared for a parent's new values, so the nearest value lends its own.
            for axis, parent in enumerate(() if node.weights else node.parents):
                table = table.take(_nearest(self.values[parent], values[parent]), axis)
            table = _moved(table, _nearest(values[name], own), len(values[name]))
            nodes[name] = replace(node, table=table)
        return replace(self, values=values, nodes=nodes)

    def shifted(self, column: str, by: float, where: Where) -> Self:
        """With a number added to the column, in the subgroup. It must have been `widened`."""
        node, inside = self._split(column, where)
        own = self.values[column]
        table = _moved(node.table, _nearest(own, [_plus(value, by) for value in own]), len(own))
        return self._with({column: Node(node.parents, np.where(inside, table, node.table))})

    def swapped(self, column: str, order: NDArray[np.intp]) -> Self:
        """With the column's values exchanged: each takes the place that `order` gives."""
        changed = {}
        for name, node in self.nodes.items():
            if column in (axes := (*node.parents, name)):
                changed[name] = Node(node.parents, node.table.take(order, axes.index(column)))
        return self._with(changed)

    def cut(self, column: str) -> Self:
        """With the column influencing nothing."""
        children = {name: node for name, node in self.nodes.items() if column in node.parents}
        if not children:
            return self
        shares = self._shares(column)[:, None]
        for name, node in children.items():
            axis = node.parents.index(column)
            mean = draws.total(node.table * _along(shares, axis, len(node.parents)), axis)
            others = tuple(parent for parent in node.parents if parent != column)
            children[name] = Node(others, mean.squeeze(axis))
        return self._with(children)

    def fixed(self, column: str, code: int, where: Where) -> Self:
        """With the column at one value, in the subgroup."""
        return self.reshared(column, 1.0 * (np.arange(len(self.values[column])) == code), where)

    def reshared(self, column: str, shares: Floats, where: Where) -> Self:
        """With these shares of the column's values, in the subgroup."""
        node, inside = self._split(column, where)
        return self._with({column: Node(node.parents, np.where(inside, shares, node.table))})

    def rescaled(self, column: str, factors: Floats, where: Where) -> Self:
        """With the odds of the column's values multiplied by `factors`, in the subgroup."""
        node, inside = self._split(column, where)
        weights = np.where(inside, node.table * factors, node.table)
        totals = draws.total(weights)
        if not totals.all():
            raise InputError(f"this leaves {column!r} with no possible value.")
        return self._with({column: Node(node.parents, weights / totals)})

    def draw(self, source: Bits, n_rows: int) -> Drawn:
        """Independent rows."""
        drawn: Drawn = {}
        for name in self._order():
            node = self.nodes[name]
            drawn[name] = draws.choose(source, node.lines, node.line_numbers(drawn, n_rows))
        return drawn

    def draw_each_group(
        self, chances: Callable[[], Floats], n_people: int, columns: Sequence[str], members: Mask
    ) -> tuple[Drawn, Floats]:
        """Each person once in every group, group after group, and each such row's weight.

        The weight is the chance that this person is in that group, given the group's parents. So
        the weighted rows of a group are a sample of it, and all of them are one of the network.

        Args:
            chances: Gives a uniform number for each person. It is called once for each column.
            n_people: The number of people.
            columns: Those that decide the group.
            members: Group x an axis per one of `columns`: which values make up each group.
        """
        order, drawn = self._order(), Drawn()
        in_order = [1 + columns.index(name) for name in order if name in columns]
        # What is still open to each group, and later to each group and its values so far.
        choices = members.transpose(0, *in_order)
        choice = np.repeat(np.arange(len(members)), n_people)
        weights = np.ones(len(choice))
        for name in order:
            node = self.nodes[name]
            lines, numbers = node.lines, node.line_numbers(drawn, len(choice))
            if name in columns:
                allowed = choices.reshape(*choices.shape[:2], -1).max(axis=2)
                met, numbers = np.unique(choice * len(lines) + numbers, return_inverse=True)
                allowed = allowed[met // len(lines)]
                lines = lines[met % len(lines)] * allowed
                totals = draws.total(lines)
                weights *= totals[numbers, 0]
                lines = np.where(totals > 0, lines, 1.0)  # Such a row has no weight.
            drawn[name] = draws.quantiles(np.tile(chances(), len(members)), lines, numbers)
            if name in columns:
                choice = choice * choices.shape[1] + drawn[name]
                choices = choices.reshape(-1, *choices.shape[2:])
        return drawn, weights

    def content(self) -> Iterator[str | NDArray[Any]]:
        """All that decides the draws, for a fingerprint."""
        for name, node in self.nodes.items():
            yield from (name, *node.parents)
            yield node.table

    def ancestry(self, columns: Iterable[str]) -> Self:
        """The network of just these columns and those that they depend on."""
        needed = set(columns)
        for name in reversed(self._order()):
            needed.update(self.nodes[name].parents if name in needed else ())
        return replace(self, nodes={k: v for k, v in self.nodes.items() if k in needed})

    @property
    def _cells(self) -> int:
        return sum(node.table.size for node in self.nodes.values())

    def _relabelled(self, columns: tuple[str, ...], table: Floats, where: Where) -> Self:
        """With this table for the label in the subgroup. It has an axis for each of `columns`."""
        everyone = {name: np.ones(len(self.values[name]), bool) for name in columns}
        node, inside = self._split(LABEL, {**everyone, **where})
        table = np.expand_dims(table, tuple(range(len(columns), len(node.parents))))
        table = np.moveaxis(table, range(len(columns)), list(map(node.parents.index, columns)))
        return self._with({LABEL: Node(node.parents, np.where(inside, table, node.table))})

    def _order(self) -> list[str]:
        return parents_first({name: node.parents for name, node in self.nodes.items()})

    def _with(self, changed: Mapping[str, Node]) -> Self:
        return replace(self, nodes={**self.nodes, **changed})

    def _split(self, column: str, where: Where) -> tuple[Node, Mask]:
        """The column's node with those of `where` among its parents, and the lines that match."""
        node = self.nodes[column]
        added = tuple(name for name in where if name not in node.parents)
        parents = added + node.parents
        shape = (*(len(self.values[name]) for name in added), *node.table.shape)
        check_table(shape, self._cells - node.table.size)
        widened = Node(parents, np.broadcast_to(node.table, shape))
        self._with({column: widened})._order()  # This refuses a circle.
        inside = np.ones(1, bool)
        for name, mask in where.items():
            inside = inside & _along(mask[:, None], parents.index(name), len(parents))
        return widened, inside

    def _shares(self, column: str) -> Floats:
        """The column's overall shares. With parents they are counted on a fixed sample."""
        if not self.nodes[column].parents:
            return self.nodes[column].table
        codes = self.ancestry([column]).draw(draws.bits(), _CENSUS_ROWS)[column]
        return np.bincount(codes, minlength=len(self.values[column])) / _CENSUS_ROWS


def _moved(table: Floats, positions: NDArray[np.intp], n_values: int) -> Floats:
    """The table with the share of each of its column's values moved to a new position."""
    moved = np.zeros((*table.shape[:-1], n_values))
    np.add.at(moved.T, positions, table.T)
    return moved


def _along(lines: NDArray[Any], axis: int, n_parents: int) -> NDArray[Any]:
    """A 2-D array, shaped to broadcast against a table with its lines on one parent's axis."""
    return lines.reshape(*(len(lines) if i == axis else 1 for i in range(n_parents)), -1)


@dataclass(frozen=True, eq=False)
class Rows:
    """A concept in which a change touches only the column that it names.

    Its changes are those of `Network`, where they are described.
    """

    values: Values
    codes: Mapping[str, Codes]  # `LABEL` holds each row's position in `rules`.
    origin: int  # Concepts that were made from one table share this number.
    target: str = ""
    rules: tuple[Mask, ...] = ()  # Each marks the target's positive values.
    weights: Floats | None = None  # These are set once some rows are to be drawn more often.

    def __len__(self) -> int:
        return len(next(iter(self.codes.values())))

    def labelled(self, target: str, positive: Mask, where: Where) -> Self:
        rule = self.codes.get(LABEL, np.zeros(len(self), np.uint8))
        rule = rule.astype(draws.code_type(len(self.rules) + 1))
        rule[self._inside(where)] = len(self.rules)
        return replace(self._with(LABEL, rule), target=target, rules=(*self.rules, positive))

    def ruled(self, terms: Terms, is_positive: Callable[[Floats], Mask], where: Where) -> Self:
        sums = reduce(np.add, (own[self.codes[name]] for name, own in terms.items())).round(9)
        inside = self._inside(where)
        if np.isnan(sums[inside]).any():
            raise InputError(
                "a column of the sum has gaps. Fill them in, or leave them by 'where'."
            )
        return self._with_labels(inside, is_positive(sums[inside]))

    def noisy(self, chances: Floats, where: Where) -> Self:
        labels = self.take(np.arange(len(self)))[LABEL]
        luck = draws.uniform(draws.bits(len(self.values), len(self.rules)), len(self))
        flipped = self._inside(where) & (luck < chances[labels])
        return self._with_labels(flipped, labels[flipped] == 0)

    def widened(self, shifts: Shifts) -> Self:
        values, codes = dict(self.values), dict(self.codes)
        for name, own in shifts.items():
            values[name] = wider = _reachable(values[name], own, d.MAX_ROWS)
            positions = _nearest(wider, self.values[name]).astype(draws.code_type(len(wider)))
            codes[name] = positions[codes[name]]
        return replace(self, values=values, codes=codes)

    def shifted(self, column: str, by: float, where: Where) -> Self:
        own, codes, inside = self.values[column], self.codes[column].copy(), self._inside(where)
        codes[inside] = _nearest(own, [_plus(value, by) for value in own])[codes[inside]]
        return self._with(column, codes)

    def swapped(self, column: str, order: NDArray[np.intp]) -> Self:
        return self._with(column, order.astype(self.codes[column].dtype)[self.codes[column]])

    def cut(self, column: str) -> Self:
        source = draws.bits(list(self.values).index(column))
        return self._with(column, self.codes[column][draws.shuffled(source, len(self))])

    def fixed(self, column: str, code: int, where: Where) -> Self:
        codes = self.codes[column].copy()
        codes[self._inside(where)] = code
        return self._with(column, codes)

    def reshared(self, column: str, shares: Floats, where: Where) -> Self:
        now = np.bincount(self.codes[column], self._weights() * self._inside(where), len(shares))
        if (absent := (now == 0) & (shares > 0)).any():
            value = self.values[column][absent.argmax()]
            raise InputError(f"none of these rows has {value!r} in {column!r}.")
        return self.rescaled(column, shares / np.where(now == 0, 1, now), where)

    def rescaled(self, column: str, factors: Floats, where: Where) -> Self:
        inside, weights = self._inside(where), self._weights().copy()
        scaled = weights[inside] * factors[self.codes[column][inside]]
        if not scaled.any():
            raise InputError(f"this leaves {column!r} with no possible value.")
        # The subgroup as a whole keeps its share of the stream.
        weights[inside] = scaled * (draws.total(weights[inside]) / draws.total(scaled))
        return replace(self, weights=weights)

    def draw(self, source: Bits, n_rows: int) -> Drawn:
        return self.take(draws.choose(source, self._weights()[None], np.zeros(n_rows, np.intp)))

    def take(self, rows: NDArray[Any]) -> Drawn:
        """The rows at these positions, with their labels."""
        drawn = {name: codes[rows] for name, codes in self.codes.items()}
        drawn[LABEL] = np.array(self.rules, np.uint8)[drawn[LABEL], drawn[self.target]]
        return drawn

    def content(self) -> Iterator[str | NDArray[Any]]:
        yield str(self.origin)
        yield from (*self.codes.values(), *self.rules)
        if self.weights is not None:
            yield self.weights

    def _weights(self) -> Floats:
        return np.ones(len(self)) if self.weights is None else self.weights

    def _with(self, column: str, codes: Codes) -> Self:
        return replace(self, codes={**self.codes, column: codes})

    def _with_labels(self, rows: Mask, labels: Mask) -> Self:
        """With these labels in these rows, by a rule that is always false and one always true."""
        never = np.zeros_like(self.rules[0])
        rule = self.codes[LABEL].astype(draws.code_type(len(self.rules) + 2))
        rule[rows] = len(self.rules) + labels
        return replace(self._with(LABEL, rule), rules=(*self.rules, never, ~never))

    def _inside(self, where: Where) -> Mask:
        inside = in_subgroup(where, self.codes, len(self))
        if not inside.any():
            raise InputError("no row is in this subgroup.")
        return inside


# One joint distribution of the columns and the label. A change returns a new one.
Concept = Network | Rows


def without_replacement(
    concepts: Sequence[Rows], chosen: Codes, shuffler: Bits | None
) -> Iterator[Drawn]:
    """Each concept's rows, given the concept `chosen` at each place."""
    origins = np.array([concept.origin for concept in concepts], np.uint16)[chosen]
    picks = np.empty(len(chosen), np.intp)
    for origin, size in {concept.origin: len(concept) for concept in concepts}.items():
        places = np.flatnonzero(origins == origin)
        order = np.arange(size) if shuffler is None else draws.shuffled(shuffler, size)
        picks[places] = order[: len(places)]
    return (concept.take(picks[chosen == index]) for index, concept in enumerate(concepts))
