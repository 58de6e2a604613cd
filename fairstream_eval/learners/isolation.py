"""Keeping a run independent of the process around it, and the process of the run."""

# ruff: noqa: NPY002 - NumPy's global generator is the very thing to guard.
import random
import sys
from collections import deque
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from types import ModuleType
from typing import Any

import numpy as np

_LISTS = (list, tuple, deque)


@contextmanager
def private_randomness(seed: int) -> Iterator[None]:
    """Seed the global generators of Python and NumPy for the block, then restore them."""
    python_state, numpy_state = random.getstate(), np.random.get_state(legacy=False)
    random.seed(seed)
    np.random.seed(seed % 2**32)
    try:
        yield
    finally:
        random.setstate(python_state)
        np.random.set_state(numpy_state)


@contextmanager
def draws_undone(model: object) -> Iterator[None]:
    """After the block, the model's random generators and the global ones are as they were."""
    with ExitStack() as undo:
        undo.enter_context(private_randomness(0))
        for part in _parts(model):
            if isinstance(part, np.random.Generator):
                undo.callback(setattr, part.bit_generator, "state", part.bit_generator.state)
            elif isinstance(part, np.random.RandomState):
                undo.callback(part.set_state, part.get_state(legacy=False))
            elif isinstance(part, random.Random) and not isinstance(part, random.SystemRandom):
                undo.callback(part.setstate, part.getstate())
        yield


def _parts(model: object) -> Iterator[Any]:
    """The model and every object that it holds, however deep."""
    parts: list[Any] = [model]
    met = {id(model)}
    for part in parts:  # it grows as parts are found
        if isinstance(part, type | ModuleType):
            continue
        held = part.values() if isinstance(part, dict) else part if type(part) in _LISTS else ()
        for inner in (*getattr(part, "__dict__", {}).values(), *held):
            if not isinstance(inner, float | int | str) and id(inner) not in met:
                met.add(id(inner))
                parts.append(inner)
        yield part


def seed_unseeded_parts(model: object, seed: int) -> None:
    """Seed every part of a model that was built with seed=None, as river's are by default."""
    for part in _parts(model):
        state = getattr(part, "__dict__", {})
        if state.get("seed", 0) is None:
            state["seed"] = seed
            for value in state.values():
                if isinstance(value, random.Random | np.random.RandomState):
                    value.seed(seed % 2**32)
                elif isinstance(value, np.random.Generator):
                    value.bit_generator.state = type(value.bit_generator)(seed).state
            seed += 1


def class_state(model: object) -> dict[str, str]:
    """The data on a model's classes, which no fresh instance starts without."""
    return {
        f"{owner.__name__}.{name}": repr(value)
        for owner in type(model).__mro__
        for name, value in vars(owner).items()
        if not name.startswith("__") and isinstance(value, (*_LISTS, dict, set, int, float))
    }


@contextmanager
def importable(folder: str | None) -> Iterator[None]:
    """Put the folder first on the import path for the block."""
    if folder is None:
        yield
        return
    sys.path.insert(0, folder)
    try:
        yield
    finally:
        with suppress(ValueError):  # the user's code may have taken it off
            sys.path.remove(folder)
