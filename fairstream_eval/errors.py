"""The error for bad input, and the wording that its messages share."""

from collections.abc import Iterable
from difflib import get_close_matches
from numbers import Integral


class InputError(ValueError):
    """Bad input. The message names the cause, and is all that a user needs to see."""


def listing(values: Iterable[object], most: int = 20) -> str:
    """Values for a message, cut short when there are many."""
    shown = [repr(value) for value in values]
    rest = f" and {len(shown) - most:,} more" if len(shown) > most else ""
    return ", ".join(shown[:most]) + rest


def unknown(kind: str, name: object, valid: Iterable[str]) -> InputError:
    """The error for a name that is not among the valid ones, with the nearest that is."""
    choices = {choice.casefold(): choice for choice in valid}
    nearest = get_close_matches(str(name).casefold(), choices, n=1)
    hint = f" Did you mean {choices[nearest[0]]!r}?" if nearest else ""
    return InputError(f"unknown {kind} {name!r}.{hint} Choose from {listing(choices.values())}.")


def whole_number(name: str, value: object, least: int, most: int | None = None) -> int:
    """The value as an int, if it is a whole number within the bounds."""
    if isinstance(value, Integral) and not isinstance(value, bool):
        number = int(value)
        if number >= least and (most is None or number <= most):
            return number
    bounds = f"of at least {least:,}" if most is None else f"from {least:,} to {most:,}"
    raise InputError(f"{name} must be a whole number {bounds}, not {value!r}.")
