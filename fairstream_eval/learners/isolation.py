"""Keeping a run independent of the process around it, and the process of the run."""

import sys
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager, suppress

_DATA = (list, tuple, deque, dict, set, int, float)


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
