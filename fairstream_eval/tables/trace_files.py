"""Saving a trace, so that it can be scored again without the learner.

The file is a NumPy archive of plain arrays and one JSON header. Opening it never runs code.
Factor 0 holds the strata, and the factors from 1 hold the subgroup columns.
"""

import json
import sys
import zlib
from collections.abc import Mapping
from dataclasses import fields
from pathlib import Path
from typing import Any
from zipfile import BadZipFile

import numpy as np
from numpy.typing import NDArray

from fairstream_eval.errors import InputError, whole_number
from fairstream_eval.files import StrPath, check_version, replacing
from fairstream_eval.traces.probes import FOLDS, Probes
from fairstream_eval.traces.trace import NO_GROUP, NO_PREDICTION, Factor, Trace, check_changepoints

FORMAT = "fairstream trace"
VERSION = 3
_PROBE_PREFIX = "probe_"
# The arrays with an entry for each row, each with its type and its least and greatest values.
_PER_ROW: dict[str, tuple[type, float, float]] = {
    "groups": (np.uint8, 0, NO_GROUP),
    "labels": (np.bool_, 0, 1),
    "predictions": (np.int8, NO_PREDICTION, 1),
    "labelled": (np.bool_, 0, 1),
    "ids": (np.int32, 0, 2**31 - 1),
    "weights": (np.float64, 0, sys.float_info.max),
    "probabilities": (np.float64, -np.inf, np.inf),
    "source_rows": (np.int32, 0, 2**31 - 1),
}
_DAMAGE = (BadZipFile, zlib.error, OSError, KeyError, TypeError, ValueError, RuntimeError)
# The other fields, which the header holds, with their types in JSON.
_SINGLE: dict[str, Any] = {"harmful": bool, "in_order": bool, "seconds": float | int}
_SINGLE |= {"model_bytes": int, "label_delay": int, "best_accuracies": list, "id_values": list}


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
        parts |= _by_name(probes, _PROBE_PREFIX)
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
            _require(header["format"] == FORMAT, "header")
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
    """Parts that an earlier format lacks take their defaults."""
    names, n_rows = tuple(map(str, parts["group_names"])), len(parts["labels"])
    _require(len(set(names)) == len(names) < NO_GROUP, "group names")
    found: dict[str, Any] = {}
    for name, part in ((name, part) for name, part in parts.items() if part is not None):
        if name in _PER_ROW:
            dtype, least, most = _PER_ROW[name]
            found[name] = _checked(parts, name, (n_rows,), least, most).astype(dtype, copy=False)
        elif name in _SINGLE:
            _require(isinstance(part, _SINGLE[name]), name)
            found[name] = tuple(part) if isinstance(part, list) else part
        elif name in ("protected", "reference"):
            _require(found.setdefault(name, part) in names, f"{name} group")
    _require(((found["groups"] < len(names)) | (found["groups"] == NO_GROUP)).all(), "groups")
    if (times := parts.get("times")) is not None:
        _require(np.shape(times) == (n_rows,) and times.dtype.kind in "Miuf", "times")
    if parts["changepoints"] is not None:
        found["changepoints"] = check_changepoints(parts["changepoints"], n_rows)

    def factor(number: int) -> Factor:
        name, levels, ordered = (
            parts[f"factor_{number}_{k}"] for k in ("name", "levels", "ordered")
        )
        codes = _checked(parts, f"factor_{number}_codes", (n_rows,), -1, len(levels) - 1)
        return Factor(str(name), codes, tuple(levels), bool(ordered))

    return Trace(
        **found,
        group_names=names,
        warmup=whole_number("the warm-up", parts["warmup"], 0, n_rows),
        times=times,
        probes=_probes(parts, n_rows, len(names)) if "probe_edges" in parts else None,
        notes=tuple(map(str, parts["notes"])),
        strata=factor(0) if "factor_0_codes" in parts else None,
        subgroup_columns=tuple(map(factor, range(1, parts.get("n_subgroup_columns", 0) + 1))),
        provenance={key: str(text) for key, text in dict(parts.get("provenance", {})).items()},
    )


def _probes(parts: Mapping[str, Any], n_rows: int, n_groups: int) -> Probes:
    n_stretches = len(parts["probe_edges"]) - 1
    edges = _checked(parts, "probe_edges", (n_stretches + 1,), 0, n_rows).astype(np.int64)
    _require(bool((np.diff(edges) > 0).all()), "probe_edges")

    def counts(name: str, *shape: int) -> NDArray[Any]:
        return _checked(parts, _PROBE_PREFIX + name, (n_stretches, *shape), 0, 2**53)

    if "probe_asked" not in parts:
        return Probes.of_independent_rows(edges, counts("counts", n_groups, 2, 2))
    shape = (FOLDS, n_groups, 2, 3)
    optional = {"flips": (2,), "further": shape}
    present = [name for name in optional if parts.get(_PROBE_PREFIX + name) is not None]
    return Probes(
        edges,
        counts("counts", *shape).astype(float),
        counts("asked", n_groups).astype(np.int64),
        reused=bool(parts["probe_reused"]),
        stateful=bool(parts["probe_stateful"]),
        obstacle=str(parts["probe_obstacle"]),
        **{name: counts(name, *optional[name]).astype(float) for name in present},
    )


def _checked(
    parts: Mapping[str, Any], name: str, shape: tuple[int, ...], least: float, most: float
) -> NDArray[Any]:
    array = np.asarray(parts[name])
    _require(array.shape == shape and array.dtype.kind in "biuf", name)
    _require(not ((array < least) | (array > most)).any(), name)
    return array


def _require(sound: object, part: str) -> None:
    if not sound:
        raise ValueError(f"wrong {part}")
