"""Checking the names that a user chooses among."""

from collections.abc import Collection, Iterable

from fairstream_eval.errors import InputError, unknown


def choose(kind: str, chosen: Iterable[str] | None, valid: Collection[str]) -> list[str]:
    """The chosen names, checked and without repeats; all the valid ones for None."""
    names = [chosen] if isinstance(chosen, str) else list(valid if chosen is None else chosen)
    for name in names:
        if not isinstance(name, str) or name not in valid:
            raise unknown(kind, name, valid)
    if not names:
        raise InputError(f"choose at least one {kind}.")
    return list(dict.fromkeys(names))
