"""Tells whether a stream learner is fair throughout a drifting stream.

pytest imports this file in every run, so the public names load on first use. They are listed once,
in __init__.pyi, where type checkers and editors read them too.
"""

from functools import cache
from importlib import import_module


@cache
def _homes() -> dict[str, str]:
    """The module of each public name."""
    import ast
    from importlib.resources import files

    stub = ast.parse(files(__name__).joinpath("__init__.pyi").read_bytes())
    imports = [line for line in stub.body if isinstance(line, ast.ImportFrom)]
    return {alias.name: f".{line.module}" for line in imports for alias in line.names}


def __getattr__(name: str) -> object:
    if name == "__all__":
        return __dir__()
    if name.startswith("_") or name not in _homes():
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(_homes()[name], __name__), name)


def __dir__() -> list[str]:
    return sorted(_homes())
