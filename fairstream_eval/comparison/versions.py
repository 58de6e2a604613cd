"""The versions of the libraries that a score may depend on."""

import platform
from functools import cache
from importlib import metadata

_LIBRARIES = (
    "fairstream-eval",
    "fairlearn",
    "numpy",
    "pandas",
    "river",
    "scikit-learn",
    "scipy",
    "torch",
)


@cache
def library_versions() -> dict[str, str]:
    """Python's, and those of the libraries that are installed. None of them is imported."""
    found = {name: next(iter(metadata.distributions(name=name)), None) for name in _LIBRARIES}
    installed = {name: each.version for name, each in found.items() if each}
    return {"python": platform.python_version(), **installed}
