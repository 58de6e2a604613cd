"""A Bayesian network over columns with finitely many values."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from graphlib import CycleError, TopologicalSorter
from math import prod
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from fairstream_eval.errors import InputError
from fairstream_eval.scenario import draws, limits
from fairstream_eval.scenario.concept import LABEL, Drawn, Mask, Values, Where
from fairstream_eval.scenario.draws import Bits, Floats

_CENSUS_ROWS = 2**16


@dataclass(frozen=True, eq=False)
class Node:
    parents: tuple[str, ...]
    table: Floats  # an axis per parent, then the shares of the column's own values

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
    limits.check(len(shape) - 1, "parents", limits.PARENTS)
    cells = other_cells + prod(shape)
    limits.check(cells, "table cells", limits.TABLE_CELLS, "Use fewer parents or values.")


@dataclass(frozen=True, eq=False)
class Network:
    """A concept in which a change to one column flows on to those that depend on it."""

    values: Values
    nodes: Mapping[str, Node]

    def labelled(self, target: str, positive: Mask, where: Where) -> Self:
        table = np.column_stack([~positive, positive]).astype(float)
        if LABEL not in self.nodes:
            return self._with({LABEL: Node((target,), table)})
        node, inside = self._split(LABEL, {target: np.ones_like(positive), **where})
        rule = _along(table, node.parents.index(target), len(node.parents))
        return self._with({LABEL: Node(node.parents, np.where(inside, rule, node.table))})

    def swapped(self, column: str, order: NDArray[np.intp]) -> Self:
        changed = {}
        for name, node in self.nodes.items():
            if column in (axes := (*node.parents, name)):
                changed[name] = Node(node.parents, node.table.take(order, axes.index(column)))
        return self._with(changed)

    def cut(self, column: str) -> Self:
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
        return self.reshared(column, 1.0 * (np.arange(len(self.values[column])) == code), where)

    def reshared(self, column: str, shares: Floats, where: Where) -> Self:
        node, inside = self._split(column, where)
        return self._with({column: Node(node.parents, np.where(inside, shares, node.table))})

    def rescaled(self, column: str, factors: Floats, where: Where) -> Self:
        node, inside = self._split(column, where)
        weights = np.where(inside, node.table * factors, node.table)
        totals = draws.total(weights)
        if not totals.all():
            raise InputError(f"this leaves {column!r} with no possible value.")
        return self._with({column: Node(node.parents, weights / totals)})

    def draw(self, source: Bits, n_rows: int) -> Drawn:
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
            lines, numbers = (
                self.nodes[name].lines,
                self.nodes[name].line_numbers(drawn, len(choice)),
            )
            if name in columns:
                allowed = choices.reshape(*choices.shape[:2], -1).max(axis=2)
                met, numbers = np.unique(choice * len(lines) + numbers, return_inverse=True)
                allowed = allowed[met // len(lines)]
                lines = lines[met % len(lines)] * allowed
                totals = draws.total(lines)
                weights *= totals[numbers, 0]
                lines = np.where(totals > 0, lines, 1.0)  # such a row has no weight
            drawn[name] = draws.quantiles(np.tile(chances(), len(members)), lines, numbers)
            if name in columns:
                choice = choice * choices.shape[1] + drawn[name]
                choices = choices.reshape(-1, *choices.shape[2:])
        return drawn, weights

    def content(self) -> Iterator[str | NDArray[Any]]:
        for name, node in self.nodes.items():
            yield from (name, *node.parents)
            yield node.table

    def ancestry(self, columns: Iterable[str]) -> Self:
        """The network of just these columns and those that they depend on."""
        needed = set(columns)
        for name in reversed(self._order()):
            needed.update(self.nodes[name].parents if name in needed else ())
        return replace(self, nodes={k: v for k, v in self.nodes.items() if k in needed})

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
        check_table(shape, sum(other.table.size for other in self.nodes.values()) - node.table.size)
        widened = Node(parents, np.broadcast_to(node.table, shape))
        self._with({column: widened})._order()  # refuses a circle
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


def _along(lines: NDArray[Any], axis: int, n_parents: int) -> NDArray[Any]:
    """A 2-D array, shaped to broadcast against a table with its lines on one parent's axis."""
    return lines.reshape(*(len(lines) if i == axis else 1 for i in range(n_parents)), -1)
