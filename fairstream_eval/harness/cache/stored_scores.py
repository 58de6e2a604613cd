"""A scorecard as compressed JSON, so that a cached run is not even scored twice.

Unlike a pickle, the file can name only the few classes below, and none of their code runs.
"""

import base64
import json
import zlib
from dataclasses import fields
from pathlib import Path
from typing import Any

import numpy as np

from fairstream_eval.files import replacing
from fairstream_eval.scores.group_sizes import GroupSize
from fairstream_eval.scores.metrics import Metric
from fairstream_eval.scores.metrics.counts import Sides
from fairstream_eval.scores.metrics.intervals import Estimate, Evidence
from fairstream_eval.scores.metrics.rates import Rate
from fairstream_eval.scores.scorecard import Cell, Scorecard
from fairstream_eval.scores.segments import Segments
from fairstream_eval.traces.trace import Trace

_CLASSES = {
    kind.__name__: kind
    for kind in (Scorecard, Cell, Evidence, Estimate, Segments, Sides, GroupSize, Metric, Rate)
}


def save_scores(card: Scorecard, path: Path) -> None:
    """Without its trace. The file holds its own name, so that it cannot pass for another."""
    text = json.dumps([path.name, as_json(card)])
    with replacing(path) as draft:
        draft.write_bytes(zlib.compress(text.encode(), level=1))


def load_scores(path: Path, trace: Trace) -> Scorecard | None:
    """None if the file is missing or damaged."""
    try:
        name, stored = json.loads(zlib.decompress(path.read_bytes()))
        return _from_json(stored, trace) if name == path.name else None
    except (OSError, zlib.error, ValueError, KeyError, TypeError, RecursionError):
        return None


def as_json(value: Any) -> Any:
    """A number or a text as it is, and anything else as a list that starts with its kind."""
    if isinstance(value, np.generic):
        return value.item()
    if value is None or isinstance(value, int | float | str):
        return value
    if isinstance(value, np.ndarray):
        return ["array", value.dtype.str, value.shape, base64.b64encode(value.tobytes()).decode()]
    if isinstance(value, tuple | list):
        return ["tuple", *map(as_json, value)]
    if isinstance(value, dict):
        return ["dict", *map(as_json, value.items())]
    if isinstance(value, Trace):
        return ["trace"]
    return [type(value).__name__, *(as_json(getattr(value, one.name)) for one in fields(value))]


def _from_json(stored: Any, trace: Trace) -> Any:
    if not isinstance(stored, list):
        return stored
    kind, *parts = stored
    if kind == "array":
        return np.frombuffer(base64.b64decode(parts[2]), parts[0]).reshape(parts[1]).copy()
    if kind == "trace":
        return trace
    values = tuple(_from_json(part, trace) for part in parts)
    if kind in ("tuple", "dict"):
        return values if kind == "tuple" else dict(values)
    made: Any = object.__new__(_CLASSES[kind])
    vars(made).update(zip((one.name for one in fields(made)), values, strict=True))
    return made
