"""Lending the process's global state to a user's code, and taking it back as it was."""

# ruff: noqa: NPY002 - NumPy's global generator is the very thing to guard.
import random
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress

import numpy as np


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
