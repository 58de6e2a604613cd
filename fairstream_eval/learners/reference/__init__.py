"""The reference learners, and the labels that they take."""

from fairstream_eval.errors import InputError


def binary_label(y: object) -> bool:
    if y not in (True, False):
        raise InputError(f"a label must be True or False (or 1 or 0), not {y!r}.")
    return bool(y)
