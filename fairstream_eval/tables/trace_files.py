"""Saving a trace, so that it can be scored again without the learner.

The file is a NumPy archive of plain arrays and one JSON header. Opening it never runs code.
"""

import json
import zlib
from collections.abc import Mapping
from dataclasses import fields
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fairstream_eval.errors import InputError, whole_number
from fairstream_eval.files import StrPath, check_version, replacing
from fairstream_eval.traces.probes import FOLDS, Probes
from fairstream_eval.traces.trace import (
    MAX_GROUPS,
    NO_GROUP,
    NO_PREDICTION,
    Trace,
    check_changepoints,
)

FORMAT = "fairstream trace"
VERSION = 2
_PROBE_PREFIX = "probe_"


def save_trace(trace: Trace, path: StrPath) -> None:
    """Write a trace to a file, whole or not at all.

    Args:
        trace: The trace of a log or of a learner's run.
        path: The file to write, under any name.
    """
    if not isinstance(trace, Trace):
        raise InputError(
            f"expected a trace, such as result.outcomes[0].runs[0].trace, not a"
            f" {type(trace).__name__}."
        )
    if trace.times is not None and trace.times.dtype.kind not in "Miuf":
        raise InputError(f"a trace's times must be dates or numbers, not {trace.times.dtype}.")
    parts = _by_name(trace)
    if (probes := parts.pop("probes")) is not None:
        parts |= _by_name(probes, _PROBE_PREFIX)
    arrays: dict[str, Any] = {
        name: part for name, part in parts.items() if isinstance(part, np.ndarray)
    }
    header = {name: part for name, part in parts.items() if name not in arrays}
    text = json.dumps({"format": FORMAT, "version": VERSION} | header, default=np.generic.item)
    with replacing(path) as draft, draft.open("wb") as file:
        np.savez_compressed(file, header=np.frombuffer(text.encode(), np.uint8), **arrays)


def load_trace(path: StrPath) -> Trace:
    """Read a trace that this release or an earlier one saved.

    Args:
        path: A file that `save_trace` wrote.
    """
    from zipfile import BadZipFile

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
    except (
        BadZipFile,
        zlib.error,
        OSError,
        KeyError,
        TypeError,
        ValueError,
        RuntimeError,
    ) as error:
        raise InputError(f"{path}: the saved trace is damaged: {error}.") from error


def is_trace_file(path: StrPath) -> bool:
    """Whether `path` is a file that `save_trace` wrote, going by its first bytes."""
    if not Path(path).is_file():
        return False
    with open(path, "rb") as file:
        start = file.read(40)
    return start.startswith(b"PK") and start.endswith(b"header.npy")  # a zip's first member


def _by_name(value: Trace | Probes, prefix: str = "") -> dict[str, Any]:
    return {prefix + field.name: getattr(value, field.name) for field in fields(value)}


def _unpack(parts: Mapping[str, Any]) -> Trace:
    """Parts that format 1 lacks take their defaults."""
    names, n_rows = tuple(map(str, parts["group_names"])), len(parts["labels"])
    _require(len(set(names)) == len(names) <= MAX_GROUPS, "group names")
    _require(parts["protected"] in (None, *names), "protected group")

    def rows(name: str, dtype: type, least: float, most: float) -> NDArray[Any]:
        return _checked(parts, name, (n_rows,), least, most).astype(dtype, copy=False)

    def optional(name: str, dtype: type, most: float, least: float = 0) -> NDArray[Any] | None:
        return None if parts.get(name) is None else rows(name, dtype, least, most)

    def single(name: str, kind: Any) -> Any:
        _require(isinstance(parts.get(name), kind | None), name)
        return parts.get(name)

    groups = rows("groups", np.uint8, 0, NO_GROUP)
    _require(((groups < len(names)) | (groups == NO_GROUP)).all(), "groups")
    times, changepoints = parts.get("times"), parts["changepoints"]
    _require(
        times is None or (np.shape(times) == (n_rows,) and times.dtype.kind in "Miuf"), "times"
    )
    probes = _probes(parts, n_rows, len(names)) if "probe_edges" in parts else None
    return Trace(
        groups=groups,
        labels=rows("labels", np.bool_, 0, 1),
        predictions=rows("predictions", np.int8, NO_PREDICTION, 1),
        group_names=names,
        protected=parts["protected"],
        changepoints=None if changepoints is None else check_changepoints(changepoints, n_rows),
        warmup=whole_number("the warm-up", parts["warmup"], 0, n_rows),
        times=times,
        probes=probes,
        notes=tuple(map(str, parts["notes"])),
        labelled=optional("labelled", np.bool_, 1),
        ids=optional("ids", np.int32, np.iinfo(np.int32).max),
        weights=optional("weights", np.float64, np.finfo(float).max),
        harmful=single("harmful", bool),
        in_order=bool(single("in_order", bool)),
        probabilities=optional("probabilities", np.float64, np.inf, least=-np.inf),
        seconds=single("seconds", float | int),
        model_bytes=single("model_bytes", int),
        source_rows=optional("source_rows", np.int32, np.iinfo(np.int32).max),
    )


def _probes(parts: Mapping[str, Any], n_rows: int, n_groups: int) -> Probes:
    n_stretches = len(parts["probe_edges"]) - 1
    edges = _checked(parts, "probe_edges", (n_stretches + 1,), 0, n_rows).astype(np.int64)
    _require(bool((np.diff(edges) > 0).all()), "probe_edges")

    def counts(name: str, *shape: int) -> NDArray[Any]:
        return _checked(parts, _PROBE_PREFIX + name, (n_stretches, *shape), 0, 2**53)

    if "probe_asked" not in parts:
        return Probes.of_independent_rows(edges, counts("counts", n_groups, 2, 2))
    return Probes(
        edges,
        counts("counts", FOLDS, n_groups, 2, 3).astype(float),
        counts("asked", n_groups).astype(np.int64),
        None if parts["probe_flips"] is None else counts("flips", 2).astype(float),
        reused=bool(parts["probe_reused"]),
        stateful=bool(parts["probe_stateful"]),
        obstacle=str(parts["probe_obstacle"]),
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
