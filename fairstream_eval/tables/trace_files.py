"""Saving a trace, so that it can be scored again without the learner.

The file is a NumPy archive of plain arrays and one JSON header. Opening it never runs code.
Factor 0 holds the strata, and the factors from 1 hold the subgroup columns.
"""

import json
import zlib
from collections.abc import Mapping
from dataclasses import fields
from pathlib import Path
from typing import Any
from zipfile import BadZipFile

import numpy as np

from fairstream_eval.errors import InputError
from fairstream_eval.files import StrPath, check_version, replacing
from fairstream_eval.traces.probes import Probes
from fairstream_eval.traces.trace import NO_GROUP, Factor, Trace

FORMAT = "fairstream trace"
VERSION = 3
_DAMAGE = (BadZipFile, zlib.error, OSError, KeyError, TypeError, ValueError, RuntimeError)


def save_trace(trace: Trace, path: StrPath) -> None:
    """Write a trace to a file, whole or not at all.

    Args:
        trace: The trace of a log or of a learner's run.
        path: The file to write, under any name.

    Raises:
        InputError: It is no trace, or the file cannot be written.
    """
    if not isinstance(trace, Trace):
        raise InputError(f"expected a trace, such as a run's .trace, not a {type(trace).__name__}.")
    if trace.times is not None and trace.times.dtype.kind not in "Miuf":
        raise InputError(f"a trace's times must be dates or numbers, not {trace.times.dtype}.")
    parts: dict[str, Any] = _by_name(trace) | {"provenance": dict(trace.provenance)}
    for number, factor in enumerate([parts.pop("strata"), *parts.pop("subgroup_columns")]):
        parts |= {} if factor is None else _by_name(factor, f"factor_{number}_")
    parts["n_subgroup_columns"] = len(trace.subgroup_columns)
    if (probes := parts.pop("probes")) is not None:
        parts |= _by_name(probes, "probe_")
    arrays: Any = {name: part for name, part in parts.items() if isinstance(part, np.ndarray)}
    header = {name: part for name, part in parts.items() if name not in arrays}
    text = json.dumps({"format": FORMAT, "version": VERSION} | header, default=_for_json)
    with replacing(path) as draft, draft.open("wb") as file:
        np.savez_compressed(file, header=np.frombuffer(text.encode(), np.uint8), **arrays)


def load_trace(path: StrPath) -> Trace:
    """Read a trace that this release or an earlier one saved.

    Args:
        path: A file that `save_trace` wrote.

    Returns:
        The trace as it was saved.

    Raises:
        InputError: The file is missing, is damaged, or has a newer format.
    """
    if not is_trace_file(path):
        raise InputError(f"{path} is {'not a saved trace' if Path(path).exists() else 'missing'}.")
    try:
        with open(path, "rb") as file, np.load(file, allow_pickle=False) as archive:
            header = json.loads(archive["header"].tobytes())
            check_version("the trace", header["version"], VERSION)
            return _unpack(header | dict(archive))
    except InputError as error:
        raise InputError(f"{path}: {error}") from error
    except _DAMAGE as error:
        raise InputError(f"{path}: the saved trace is damaged: {error}.") from error


def is_trace_file(path: StrPath) -> bool:
    """Whether `path` is a file that `save_trace` wrote, going by its first bytes."""
    if not Path(path).is_file():
        return False
    with open(path, "rb") as file:
        start = file.read(40)
    return start.startswith(b"PK") and start.endswith(b"header.npy")  # The zip names it first.


def _for_json(value: object) -> object:
    return value.item() if isinstance(value, np.generic) else str(value)


def _by_name(value: Trace | Probes | Factor, prefix: str = "") -> dict[str, Any]:
    return {prefix + field.name: getattr(value, field.name) for field in fields(value)}


def _unpack(parts: Mapping[str, Any]) -> Trace:
    """The trace in these `parts`. Fields that an earlier format lacks take their defaults."""

    def named(kind: type, prefix: str = "") -> dict[str, Any]:
        found = {f.name: parts[prefix + f.name] for f in fields(kind) if prefix + f.name in parts}
        return {name: tuple(v) if isinstance(v, list) else v for name, v in found.items()}

    found = named(Trace)
    if probes := named(Probes, "probe_"):  # Format 1 has plain counts in place of folds.
        found["probes"] = (Probes if "asked" in probes else Probes.of_independent_rows)(**probes)
    numbers = range(parts.get("n_subgroup_columns", 0) + 1)
    strata, *columns = (named(Factor, f"factor_{number}_") for number in numbers)
    found["subgroup_columns"] = tuple(Factor(**column) for column in columns)
    trace = Trace(**found, strata=Factor(**strata) if strata else None)
    # The archive's checksums find damage, so only the rows' consistency is checked here.
    if {len(part) for part in found.values() if isinstance(part, np.ndarray)} != {len(trace)}:
        raise ValueError("its columns differ in length")
    if ((trace.groups >= len(trace.group_names)) & (trace.groups != NO_GROUP)).any():
        raise ValueError("a row has an unknown group")
    return trace
