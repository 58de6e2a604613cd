"""Keeping a run independent of the process around it, and the process of the run."""

# ruff: noqa: NPY002 - NumPy's global generator is the very thing to guard.
import random
import sys
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import partial

import numpy as np

from fairstream_eval.learners.parts import parts_of

_DATA = (list, tuple, deque, dict, set, int, float)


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
        for part in parts_of(model):
            if restorer := generator_restorer(part):
                undo.callback(restorer)
        yield


def generator_restorer(part: object) -> Callable[[], None] | None:
    """A call that puts a random generator back as it is now, or None for anything else."""
    if isinstance(part, np.random.Generator):
        return partial(setattr, part.bit_generator, "state", part.bit_generator.state)
    if isinstance(part, np.random.RandomState):
        return partial(part.set_state, part.get_state(legacy=False))
    if isinstance(part, random.Random) and not isinstance(part, random.SystemRandom):
        return partial(part.setstate, part.getstate())
    return None


def class_state(model: object) -> dict[str, str]:
    """The data on a model's classes, which no fresh instance starts without."""
    return {
        f"{owner.__name__}.{name}": repr(value)
        for owner in type(model).__mro__
        for name, value in vars(owner).items()
        if not name.startswith("__") and isinstance(value, _DATA)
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
