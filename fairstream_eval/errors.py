"""The error for bad input, and the wording that its messages share."""

import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from numbers import Integral

# Control characters, other than tabs and line feeds, and marks that turn the text around.
_CONTROLS = r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]"


class InputError(ValueError):
    """Bad input. The message names the cause, and is all that a user needs to see."""

    def __str__(self) -> str:
        return printable(super().__str__())


@contextmanager
def prefixed(start: str) -> Iterator[None]:
    """Put `start`, such as a file's name, before the message of an InputError from the block."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{start} {error}") from None


def printable(text: str) -> str:
    """The `text` with the characters that would steer a terminal written out as escapes."""
    return re.sub(_CONTROLS, lambda match: ascii(match[0])[1:-1], text)


def listing(values: Iterable[object], most: int = 20) -> str:
    """Values for a message, cut short when there are many."""
    shown = [repr(value) for value in values]
    rest = f" and {len(shown) - most:,} more" if len(shown) > most else ""
    return ", ".join(shown[:most]) + rest


def unknown(kind: str, name: object, valid: Iterable[str]) -> InputError:
    """The error for a name that is not among the valid ones, with the nearest that is."""
    from difflib import get_close_matches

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
