"""Saving a trace, so that it can be scored again without the learner.

The file is a NumPy archive of plain arrays and one JSON header. Opening it never runs code.
"""

import json
import zlib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fairstream_eval.errors import InputError, whole_number
from fairstream_eval.files import StrPath, replacing
from fairstream_eval.tables.opening import local_file
from fairstream_eval.traces.trace import (
    MAX_GROUPS,
    NO_PREDICTION,
    Probes,
    Trace,
    check_changepoints,
)

FORMAT = "fairstream trace"
VERSION = 1
_IN_HEADER = ("group_names", "protected", "changepoints", "warmup", "notes")


def save_trace(trace: Trace, path: StrPath) -> None:
    if not isinstance(trace, Trace):
        raise InputError(
            f"expected a trace, such as result.outcomes[0].runs[0].trace, not a"
            f" {type(trace).__name__}."
        )
    header = {"format": FORMAT, "version": VERSION} | {
        name: getattr(trace, name) for name in _IN_HEADER
    }
    arrays: dict[str, Any] = {
        "header": np.frombuffer(json.dumps(header, default=int).encode(), np.uint8),
        "groups": trace.groups,
        "labels": trace.labels,
        "predictions": trace.predictions,
    }
    if trace.times is not None:
        if trace.times.dtype.kind not in "Miuf":
            raise InputError(f"a trace's times must be dates or numbers, not {trace.times.dtype}.")
        arrays["times"] = trace.times
    if trace.probes is not None:
        arrays |= {"probe_edges": trace.probes.edges, "probe_counts": trace.probes.counts}
    with replacing(path) as draft, draft.open("wb") as file:
        np.savez_compressed(file, **arrays)


def load_trace(path: StrPath) -> Trace:
    from zipfile import BadZipFile

    with local_file(path) as file:
        if not is_trace_file(file):
            raise InputError("it is not a saved trace.")
        try:
            with file.open("rb") as raw, np.load(raw, allow_pickle=False) as archive:
                return _unpack(archive)
        except InputError:
            raise
        except (BadZipFile, zlib.error, KeyError, TypeError, ValueError, RuntimeError) as error:
            raise InputError(f"the saved trace is damaged: {error}.") from error


def is_trace_file(path: StrPath) -> bool:
    if not Path(path).is_file():
        return False
    with open(path, "rb") as file:
        start = file.read(40)
    return start.startswith(b"PK") and start.endswith(b"header.npy")  # a zip's first member


def _unpack(archive: Mapping[str, NDArray[Any]]) -> Trace:
    header = json.loads(archive["header"].tobytes())
    _require(header["format"] == FORMAT, "header")
    if header["version"] > VERSION:
        raise InputError(
            f"the trace has format version {header['version']}, and this release reads up to"
            f" {VERSION}. Upgrade fairstream-eval."
        )
    names, n_rows = tuple(map(str, header["group_names"])), len(archive["labels"])
    _require(len(set(names)) == len(names) <= MAX_GROUPS, "group names")
    _require(header["protected"] in (None, *names), "protected group")

    def whole(name: str, shape: tuple[int, ...], least: int, most: float) -> NDArray[Any]:
        array = archive[name]
        _require(array.shape == shape and array.dtype.kind in "biu", name)
        _require(least <= array.min() and array.max() <= most, name)
        return array

    times, probes, changepoints = archive.get("times"), None, header["changepoints"]
    _require(times is None or (times.shape == (n_rows,) and times.dtype.kind in "Miuf"), "times")
    if "probe_edges" in archive:
        n_edges = len(archive["probe_edges"])
        probes = Probes(
            whole("probe_edges", (n_edges,), 0, n_rows),
            whole("probe_counts", (n_edges - 1, len(names), 2, 2), 0, np.inf),
        )
    return Trace(
        groups=whole("groups", (n_rows,), 0, len(names) - 1).astype(np.uint8),
        labels=whole("labels", (n_rows,), 0, 1).astype(np.bool_),
        predictions=whole("predictions", (n_rows,), NO_PREDICTION, 1).astype(np.int8),
        group_names=names,
        protected=header["protected"],
        changepoints=None if changepoints is None else check_changepoints(changepoints, n_rows),
        warmup=whole_number("the warm-up", header["warmup"], 0, n_rows),
        times=times,
        probes=probes,
        notes=tuple(map(str, header["notes"])),
    )


def _require(sound: object, part: str) -> None:
    if not sound:
        raise ValueError(f"wrong {part}")
