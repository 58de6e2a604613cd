"""Finished work, kept in a folder so that none is done twice.

An entry is named by a digest of all that is known before the run. Its JSON file lists the files and
libraries that the run then used, and has a checksum over their present state and the result. So a
change to any of them, like damage to the entry, makes the checksum wrong.
"""

import hashlib
import json
import logging
import os
import sys
import warnings
from collections.abc import Callable, Collection, Iterable, Mapping
from contextlib import suppress
from dataclasses import fields
from functools import cache
from importlib import metadata
from pathlib import Path
from typing import Any

import numpy as np

from fairstream_eval.errors import InputError
from fairstream_eval.files import StrPath, replacing, write_text
from fairstream_eval.harness.cache.dependencies import Unknowable
from fairstream_eval.harness.cache.fingerprint import Fingerprint
from fairstream_eval.harness.cache.reads import Reads
from fairstream_eval.harness.cache.sources import file_digest, find_module
from fairstream_eval.harness.cache.stored_scores import as_json, load_scores, save_scores
from fairstream_eval.learners import Learner
from fairstream_eval.learners.copying import NotCopyable, copy_model
from fairstream_eval.learners.isolation import importable
from fairstream_eval.learners.seeding import seed_unseeded_parts, unseeded_parts
from fairstream_eval.scenario import Scenario
from fairstream_eval.scores.scorecard import Scorecard
from fairstream_eval.tables.trace_files import load_trace, save_trace
from fairstream_eval.traces.trace import Trace

_NO_ONES_SEED = 3_871_604_259
_SCORING_LIBRARIES = ("numpy", "pandas", "ruptures", "scipy")


def fingerprint_of(learner: Learner) -> Fingerprint:
    """Raises Unknowable. What the learner is called, and where it was found, do not count."""
    labels = ("name", "source", "folder")
    with importable(learner.folder), warnings.catch_warnings(action="ignore"):
        recipe = {name: value for name, value in vars(learner).items() if name not in labels}
        # What an unseeded part has drawn differs in each process, and a run replaces it.
        for name in ("target", "params"):
            if unseeded_parts(recipe[name]):
                with suppress(NotCopyable):
                    recipe[name] = copy_model(recipe[name])
                    seed_unseeded_parts(recipe[name], _NO_ONES_SEED)
        return Fingerprint(recipe)


class RunCache:
    """The entries of one learner on one scenario. Raises Unknowable if there can be none."""

    def __init__(self, folder: StrPath, learner: Learner, scenario: Scenario) -> None:
        found = fingerprint_of(learner)
        self._folder = Path(folder).expanduser()
        stream = scenario.fingerprint, repr(scenario.schema), scenario.notes
        self._key = [found.digest, stream, _conditions(found), _own_source(), sys.version]
        self._named = found.uses.named_files()
        self._read: dict[str, str | None] = {}

    def load(self, details: object) -> Any:
        """The result that was saved with these details, or None."""
        stem = self._stem(details)
        try:
            entry = json.loads(stem.with_suffix(".json").read_bytes())
            files = self._inputs(entry["written"]) | {k: file_digest(k) for k in entry["read"]}
            trace, value = stem.with_suffix(".trace"), entry["value"]
            content = [value or file_digest(trace), entry["created"]]
            if entry["checksum"] != _checksum(stem, files, entry["libraries"], content):
                return None
            if any(file_digest(k) not in (None, left) for k, left in entry["created"].items()):
                return None
            return value or load_trace(trace)
        except (OSError, ValueError, KeyError, TypeError, AttributeError, RecursionError):
            return None

    def save(self, details: object, result: object, reads: Reads) -> None:
        """Keep a trace, or a dict without complaints. A failure may be due to the machine."""
        stem = self._stem(details)
        content: object
        if isinstance(result, Trace):
            with replacing(stem.with_suffix(".trace")) as draft:
                save_trace(result, draft)
                value, content = None, file_digest(draft)
        elif isinstance(result, dict) and not any(result.values()):
            value = content = result
        else:
            return
        # A process that is used again does not read a second time what it has loaded.
        self._read |= reads.files
        files = self._inputs(reads.written) | self._read
        libraries = sorted({name for one in reads.packages for name in _providers().get(one, ())})
        entry = {
            "read": list(self._read),
            "written": sorted(reads.written),
            "created": reads.created,
            "libraries": libraries,
            "value": value,
            "checksum": _checksum(stem, files, libraries, [content, reads.created]),
        }
        write_text(stem.with_suffix(".json"), json.dumps(entry))

    def scores(self, trace: Trace, options: object, score: Callable[[], Scorecard]) -> Scorecard:
        """The trace's scorecard under these options, which `score` gives if it was not kept."""
        releases = [_release(library) for library in _SCORING_LIBRARIES]
        rows = [getattr(trace, one.name) for one in fields(trace)]
        path = self._stem([as_json(rows), options, releases]).with_suffix(".scores")
        if (card := load_scores(path, trace)) is None:
            save_scores(card := score(), path)
        return card

    def _inputs(self, written: Collection[str]) -> dict[str, str | None]:
        """The files that the learner names and that exist, without those that the run writes."""
        return {k: v for k, v in self._named.items() if os.path.abspath(k) not in written}

    def _stem(self, details: object) -> Path:
        return self._folder / _digest([self._key, details])[:32]


def open_cache(folder: StrPath, learner: Learner, scenario: Scenario) -> RunCache | None:
    """None, and a line in the log, if it cannot be known when the learner has changed."""
    try:
        Path(folder).expanduser().mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(f"cannot use {folder} as the cache: {error.strerror}.") from None
    try:
        return RunCache(folder, learner, scenario)
    except Unknowable as cause:
        _log_once(f"The runs of {learner.name!r} are not cached, because {cause}.")
        return None


@cache
def _log_once(message: str) -> None:
    logging.getLogger("fairstream_eval").warning(message)


def _conditions(found: Fingerprint) -> list[object]:
    """The settings of this process that can change a run, or turn it into a crash."""
    fatal = {
        f"{category} {getattr(text, 'pattern', text)}"
        for action, text, category, *_ in warnings.filters
        if action == "error" and getattr(category, "__module__", "") == "builtins"
    }
    conditions: list[object] = [sorted(fatal), np.geterr()]
    if "sklearn" in found.uses.packages and find_module("sklearn"):
        from sklearn import get_config

        conditions.append(get_config())
    return conditions


def _checksum(
    stem: Path, files: Mapping[str, str | None], libraries: Iterable[str], content: object
) -> str:
    return _digest([stem.name, files, {name: _release(name) for name in libraries}, content])


def _digest(value: object) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()


@cache
def _own_source() -> str:
    return _digest([file_digest(path) for path in sorted(Path(__file__).parents[2].rglob("*.py"))])


@cache
def _providers() -> Mapping[str, list[str]]:
    return metadata.packages_distributions()


@cache
def _release(library: str) -> str | None:
    """Its list of files holds its version, and also tells two builds of one version apart."""
    found = next(iter(metadata.distributions(name=library)), None)
    return _digest(found.read_text("RECORD") or found.version) if found else None
