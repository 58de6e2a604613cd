"""Putting one object back, in place, as it was."""

import copy
import pickle
from array import array
from collections import deque
from collections.abc import Callable
from functools import partial
from operator import is_
from types import CellType, FunctionType
from typing import Any

import numpy as np

from fairstream_eval.learners.parts import contents, package_of

CONTAINERS = (list, deque, set, dict)
DATA = (*CONTAINERS, np.ndarray, array, CellType)

Restorer = Callable[[], bool]  # it tells whether there was anything to put back


def restorer_of(part: Any) -> tuple[int, Restorer] | None:
    """How to put back what this part holds directly, with the identity of its holder."""
    if isinstance(part, np.ndarray | array):
        return id(part), partial(_reset_array, part, copy.copy(part))
    if isinstance(part, CellType):
        return id(part), partial(_reset_cell, part, contents(part))
    if isinstance(part, type):
        return id(part), partial(_reset_class, part, data_of(part))
    if not isinstance(part, CONTAINERS):
        if hasattr(part, "__dict__"):
            part = part.__globals__ if isinstance(part, FunctionType) else vars(part)
        elif hasattr(part, "__slots__"):
            return id(part), partial(_reset_slots, part, _slots(part))
        elif package_of(part) == "river" and hasattr(part, "__setstate__"):  # as its statistics
            return id(part), partial(_reset_compiled, part, pickle.dumps(part.__getstate__()))
        else:
            return None
    return id(part), partial(_refill, part, _items(part))


def data_of(owner: Any) -> dict[str, Any]:
    """The attributes of a class or a module, without those that Python keeps for itself."""
    return {
        name: value
        for name, value in vars(owner).items()
        if not name.startswith("__") or isinstance(value, FunctionType)
    }


def _items(container: Any) -> list[Any]:
    return [*container, *container.values()] if isinstance(container, dict) else [*container]


def _same(now: list[Any], before: list[Any]) -> bool:
    return len(now) == len(before) and all(map(is_, now, before))


def _refill(container: Any, items: list[Any]) -> bool:
    if _same(_items(container), items):
        return False
    if isinstance(container, dict):  # never emptied, as it may be a module that a thread is using
        half = len(items) // 2
        for key in container.keys() - items[:half]:
            del container[key]
        for key, value in zip(items[:half], items[half:], strict=True):
            container[key] = value
    else:
        container.clear()
        (container.update if isinstance(container, set) else container.extend)(items)
    return True


def _reset_array(values: Any, before: Any) -> bool:
    changed = values.tobytes() != before.tobytes()
    if changed:
        values[... if isinstance(values, np.ndarray) else slice(None)] = before
    return bool(changed)


def _reset_compiled(part: Any, state: bytes) -> bool:
    changed = pickle.dumps(part.__getstate__()) != state
    part.__setstate__(pickle.loads(state))
    return changed


def _slots(part: object) -> dict[str, Any]:
    state = object.__getstate__(part)
    return state[1] if isinstance(state, tuple) else {}


def _reset_slots(part: object, slots: dict[str, Any]) -> bool:
    changed = not _same(_items(_slots(part)), _items(slots))
    for name, value in slots.items():
        object.__setattr__(part, name, value)
    return changed


def _reset_cell(cell: CellType, held: list[Any]) -> bool:
    changed = not _same(contents(cell), held)
    for value in held:  # none if the variable had no value yet
        cell.cell_contents = value
    return changed


def _reset_class(owner: type, data: dict[str, Any]) -> bool:
    now = data_of(owner)
    for name in now.keys() - data.keys():
        delattr(owner, name)
    for name, value in data.items():
        if name not in now or now[name] is not value:
            setattr(owner, name, value)
    return not _same(_items(now), _items(data))
