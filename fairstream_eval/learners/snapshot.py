"""A model as it stands at one moment, and which of its attributes have changed since."""

import copy
import random
from collections import defaultdict
from collections.abc import Collection, Iterator
from typing import Any, NamedTuple

from fairstream_eval.learners.copying import ModelPickler
from fairstream_eval.learners.inputs import Inputs
from fairstream_eval.learners.parts import CODE, package_of
from fairstream_eval.learners.randomness import is_generator


class Sharing(NamedTuple):
    """What the copies may have in common with the model."""

    trees: bool  # river's are slow to copy, and nothing but learning changes them
    uncopyable: bool  # such as a lock


class Snapshot(ModelPickler):
    """Its copies share their random generators, so that each gets draws of its own.

    Args:
        model: A model, or its adapter.
        sharing: The parts that are not copied.
    """

    def __init__(self, model: object, sharing: Sharing) -> None:
        self._sharing = sharing
        self.generators: dict[type, Any] = {}  # one of each kind serves all parts of the copies
        super().__init__(model, sharing.uncopyable)

    @property
    def code(self) -> list[Any]:
        """The classes, functions, modules and iterators that all copies have in common."""
        return [part for part in self.kept if isinstance(part, (*CODE, Iterator))]

    @property
    def trees(self) -> list[Any]:
        """Those of river's that all copies have in common with the model."""
        return [part for part in self.kept if _is_river_tree(part)]

    def reducer_override(self, part: Any) -> Any:
        if is_generator(part):
            return self._keep(self._generator_for(part))
        if isinstance(part, Inputs) or (self._sharing.trees and _is_river_tree(part)):
            return self._keep(part)
        return super().reducer_override(part)

    def changes_in(self, model: object) -> set[str]:
        """The names of the attributes, at any depth, in which a copy now differs from a new one."""
        if self._state_of(model) == self.pickled:
            return set()
        return set(self._differences(self.copy(), model, set()))

    def _generator_for(self, original: Any) -> Any:
        kind = type(original)
        if kind not in self.generators:
            self.generators[kind] = (
                original if kind is random.SystemRandom else copy.deepcopy(original)
            )
        return self.generators[kind]

    def _state_of(self, part: object) -> bytes:
        return _State(part, self._sharing).pickled

    def _differences(self, old: object, new: object, met: set[int]) -> Iterator[str]:
        if id(new) in met or self._state_of(old) == self._state_of(new):
            return
        met.add(id(new))
        before, after = _attributes(old), _attributes(new)
        for name in before.keys() | after.keys():
            pair = before.get(name), after.get(name)
            if name not in before or self._state_of(pair[0]) != self._state_of(pair[1]):
                yield name
                yield from self._differences(*pair, met)


class _State(Snapshot):
    """Bytes that are equal for models in the same state, apart from their random generators."""

    def reducer_override(self, part: Any) -> Any:
        if isinstance(part, defaultdict):  # reading one adds an empty entry, which changes nothing
            return dict, ([item for item in part.items() if not _is_empty(item[1])],)
        if package_of(part) == "torch" and hasattr(type(part), "to_dense"):
            # A tensor's own pickle holds its address, which differs in every copy.
            return list, (part.to_dense().double().numpy(force=True),)
        return super().reducer_override(part)

    def _generator_for(self, original: Any) -> Any:
        return original


class PartialSnapshot(Snapshot):
    """Its copies have only the named attributes to themselves, so they are quick to make."""

    def __init__(self, model: object, sharing: Sharing, names: Collection[str]) -> None:
        self._shared = {id(part) for part in _other_attributes(model, names, set())}
        super().__init__(model, sharing)

    def _generator_for(self, original: Any) -> Any:
        return original

    def persistent_id(self, part: object) -> int | None:
        if id(part) not in self._shared:
            return None
        self.kept.append(part)
        return len(self.kept) - 1


def _attributes(part: object) -> dict[str, Any]:
    return {} if isinstance(part, CODE) else getattr(part, "__dict__", {})


def _other_attributes(part: object, names: Collection[str], met: set[int]) -> Iterator[Any]:
    met.add(id(part))
    for name, value in _attributes(part).items():
        if id(value) in met:
            continue
        if name in names:
            yield from _other_attributes(value, names, met)
        elif not isinstance(value, int | float | str | None):
            yield value


def _is_empty(value: object) -> bool:
    return isinstance(value, int | float | dict | list | set) and not value


def _is_river_tree(part: object) -> bool:
    return package_of(part) == "river" and any(
        base.__name__ == "HoeffdingTreeClassifier" for base in type(part).__mro__
    )
