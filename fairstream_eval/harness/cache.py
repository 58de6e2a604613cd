"""Finished work, kept in a folder so that none is done twice.

An entry is named by a digest of all that is known before its run. It lists the files, environment
variables and libraries that the run then used. Its checksum covers their present state, the result
and a replay of the run's first rows, so any change to these, or damage, makes the checksum wrong.
"""

import hashlib
import io
import json
import os
import pickle
import re
import sys
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from functools import cache
from importlib import metadata
from importlib.util import source_from_cache
from pathlib import Path
from typing import Any

import numpy as np

from fairstream_eval.errors import InputError
from fairstream_eval.files import StrPath, replacing, write_text
from fairstream_eval.harness.run import first_predictions
from fairstream_eval.harness.settings import Settings
from fairstream_eval.learners import Learner, LearnerError
from fairstream_eval.learners.copying import NotCopyable, copy_model
from fairstream_eval.learners.isolation import Reach, reach_of, restoring
from fairstream_eval.learners.loading import seed_unseeded_parts, unseeded_parts
from fairstream_eval.learners.randomness import private_randomness
from fairstream_eval.learners.user_code import importable, is_users_file, users_modules
from fairstream_eval.scenario import Scenario
from fairstream_eval.scores.scorecard import Scorecard
from fairstream_eval.tables.trace_files import load_trace, save_trace
from fairstream_eval.traces.trace import Trace

_REPLAYED_SHARE = 0.01  # of a stream's rows
_LEAST_REPLAYED = 50
_SEED_FOR_KEYS = 3_871_604_259  # unlike any that a user is likely to give
_SYSTEM_FOLDERS = ("/dev/", "/proc/", "/sys/")
# What a stored scorecard may name. The monitor is left out because it can write files.
_IN_SCORES = re.compile(
    r"fairstream_eval\.(scores|traces)\.(?!monitor)[\w.]+ \w+|builtins tuple|functools partial"
)
_DAMAGE = (OSError, ValueError, LookupError, TypeError, AttributeError, LearnerError)


@dataclass(eq=False)
class Reads:
    """What a piece of work read from outside. A folder that it listed counts as a file."""

    files: dict[str, str | None] = field(default_factory=dict)  # with their digests, or None
    variables: set[str] = field(default_factory=set)  # of the environment
    made: set[str] = field(default_factory=set)  # the files and variables that it set itself
    modules: set[str] = field(default_factory=set)  # that were loaded when it ended

    def note(self, file: StrPath | bytes, flags: int = os.O_RDONLY) -> None:
        path = os.fsdecode(file)
        with suppress(ValueError):
            path = source_from_cache(path) if path.endswith(".pyc") else path
        if flags & (os.O_TRUNC | os.O_EXCL):
            self.made.add(path)
        is_known = path in self.files or path in self.made or path.startswith(_SYSTEM_FOLDERS)
        if not (is_known or flags & os.O_WRONLY) and is_users_file(path):
            self.files[path] = None  # taking the digest opens the file again
            self.files[path] = _file_digest(path)


@contextmanager
def recording_reads() -> Iterator[Reads]:
    """Record the files that the block tries to open, and the variables that it asks for."""
    reads, environment = Reads(), type(os.environ)

    def get_variable(self: Any, name: str) -> str:
        reads.variables.add(name)
        return environment.__getitem__(self, name)

    _recordings().append(reads)
    os.environ.__class__ = type("Recorded", (environment,), {"__getitem__": get_variable})
    try:
        yield reads
    finally:
        os.environ.__class__ = environment
        _recordings().remove(reads)
        reads.modules.update(list(sys.modules))


@cache
def _recordings() -> list[Reads]:
    """Python cannot remove an audit hook, so there is one, which does nothing between runs."""
    recordings: list[Reads] = []

    def hook(event: str, details: tuple[Any, ...]) -> None:
        for reads in tuple(recordings):
            if not details or isinstance(details[0], int):
                continue
            if event == "open":
                reads.note(details[0], details[2])
            elif event == "os.putenv":
                reads.made.add(os.fsdecode(details[0]))
            elif event == "sqlite3.connect":
                path = os.fsdecode(details[0]).removeprefix("file:").partition("?")[0]
                reads.note(path)
                reads.note(f"{path}-wal")
            # An import lists the folders on its path, whose other files do not matter.
            elif event == "os.scandir" or (
                event == "os.listdir" and details[0] not in sys.path_importer_cache
            ):
                reads.note(details[0] or os.curdir)

    sys.addaudithook(hook)
    return recordings


class RunCache:
    """The entries of one learner on one scenario.

    Attributes:
        trouble: Why runs are not kept, or "" if they are.
    """

    def __init__(self, learner: Learner, scenario: Scenario, settings: Settings) -> None:
        self._learner, self._scenario, self._settings = learner, scenario, settings
        self._folder = Path(settings.cache or "").expanduser()
        if os.path.isfile(self._folder):
            raise InputError(f"cannot use {settings.cache} as the cache: it is a file.")
        with suppress(OSError):  # saving an entry will tell
            self._folder.mkdir(parents=True, exist_ok=True)
        reach = reach_of(_with_seeds(learner))
        self._unseen = reach.unseen
        self.trouble = f"the learner holds {reach.unseen[0]}" if reach.unseen else ""
        sources = [sys.modules[name].__file__ or "" for name in users_modules(reach.modules)]
        self._key = [
            [reach.digest, sorted(str(_file_digest(source)) for source in sources)],
            [scenario.fingerprint, repr(scenario.schema), scenario.notes],
            [_dependency(one) for one in settings.cache_depends_on],
            [_own_source(), sys.version],
        ]
        self._replays: dict[int, tuple[str, str, Reads]] = {}
        self._checksums: dict[Path, str] = {}  # of the entry that serves each stem

    def load(self, details: object, asked: object) -> Any:
        """The result that was saved with these details, or None. It is to serve for `asked`."""
        stem = self._stem(details)
        with suppress(*_DAMAGE):
            entry = json.loads(stem.with_suffix(".json").read_bytes())
            checksum, trace = entry.pop("checksum"), stem.with_suffix(".trace")
            files = {path: _file_digest(path) for path in entry["files"]}
            if not self._unseen and checksum == _checksum(stem, entry, files, _file_digest(trace)):
                answers, model, reads = self._replay(entry["seed"])
                is_same = answers == entry["answers"] and entry["model"] in (None, model)
                if is_same and reads.files.keys() <= files.keys():
                    self._checksums[self._stem(asked)] = checksum
                    return entry["value"] or load_trace(trace)
        return None

    def save(self, details: object, seed: int, result: object, reads: Reads) -> None:
        """Keep a trace, or a dict without complaints. A failure may be due to the machine."""
        is_clean = isinstance(result, dict) and not any(result.values())
        if self._unseen or not (is_clean or isinstance(result, Trace)):
            return
        stem, content = self._stem(details), None
        try:
            answers, model, replayed = self._replay(seed)
            files, packages = replayed.files | reads.files, _providers()
            del self._replays[seed]
            entry = {
                "seed": seed,
                "answers": answers,
                # A model that notes the time, say, is never built the same twice.
                "model": model if model == self._replay(seed)[1] else None,
                "files": sorted(files),
                "variables": sorted(reads.variables - reads.made),
                "libraries": sorted({x for one in reads.modules for x in packages.get(one, ())}),
                "value": result if is_clean else None,
            }
            if isinstance(result, Trace):
                with replacing(stem.with_suffix(".trace")) as draft:
                    save_trace(result, draft)
                    content = _file_digest(draft)
            entry["checksum"] = self._checksums[stem] = _checksum(stem, entry, files, content)
            write_text(stem.with_suffix(".json"), json.dumps(entry))
        except (InputError, LearnerError) as error:
            self.trouble = str(error).partition("\n")[0].rstrip(".")

    def scores(self, details: object, options: object, score: Callable[[], Scorecard]) -> Scorecard:
        """The scorecard of the run with these details, which `score` gives if it was not kept."""
        if self.trouble or (checksum := self._checksums.get(self._stem(details))) is None:
            return score()
        releases = [_release(library) for library in ("numpy", "pandas", "ruptures", "scipy")]
        path = self._stem([checksum, Reach(options).digest, releases]).with_suffix(".scores")
        with suppress(zlib.error, pickle.UnpicklingError, EOFError, ImportError, *_DAMAGE):
            name, card = _ScoreLoader(io.BytesIO(zlib.decompress(path.read_bytes()))).load()
            if name == path.name:
                return card
        card = score()
        # Scores are quick to compute again, so a failure to keep them is not worth a note.
        with suppress(pickle.PicklingError, *_DAMAGE), replacing(path) as draft:
            _ScoreSaver(file := io.BytesIO()).dump((path.name, card))
            draft.write_bytes(zlib.compress(file.getvalue(), level=1))
        return card

    def _replay(self, seed: int) -> tuple[str, str, Reads]:
        """The digests of the first predictions and of a fresh model, and what was read for them."""
        if seed not in self._replays:
            learner, scenario = self._learner, self._scenario
            rows = max(round(_REPLAYED_SHARE * scenario.n_rows), _LEAST_REPLAYED)
            with restoring(learner), recording_reads() as reads:
                answers = first_predictions(learner, scenario, seed, self._settings, rows)
                self._replays[seed] = _digest(answers.tolist()), self._built(seed), reads
        return self._replays[seed]

    def _built(self, seed: int) -> str:
        """A model shows what it has loaded, also if only later rows would be answered otherwise."""
        learner, hide = self._learner, self._settings.hide_sensitive
        with importable(learner.folder), private_randomness(seed):
            model = learner.build(self._scenario.schema, seed, hide_sensitive=hide).model
        return Reach(model).digest

    def _stem(self, details: object) -> Path:
        return self._folder / _digest([self._key, details])[:32]


class _ScoreSaver(pickle.Pickler):
    def persistent_id(self, part: Any) -> object:
        is_array = isinstance(part, np.ndarray | np.generic)
        return (part.tobytes(), part.dtype.str, part.shape) if is_array else None


class _ScoreLoader(pickle.Unpickler):
    """It finds only arrays and this package's scoring code, so a file cannot bring its own."""

    def persistent_load(self, stored: tuple[bytes, str, tuple[int, ...]]) -> Any:
        content, kind, shape = stored
        return np.frombuffer(content, kind).reshape(shape).copy()[()]  # it refuses objects

    def find_class(self, module: str, name: str) -> Any:
        if _IN_SCORES.fullmatch(f"{module} {name}"):
            found = super().find_class(module, name)
            if getattr(found, "__module__", None) == module:  # and not merely imported there
                return found
        raise pickle.UnpicklingError(f"{module}.{name} is no part of a scorecard")


def _with_seeds(learner: Learner) -> Learner:
    """What an unseeded part has drawn differs in each process, and a run replaces it anyway."""
    if unseeded_parts(given := (learner.target, learner.params)):
        with suppress(NotCopyable):
            seed_unseeded_parts(given := copy_model(given), _SEED_FOR_KEYS)
    return replace(learner, target=given[0], params=given[1])


def _dependency(named: StrPath) -> list[object]:
    """Any text counts as it is. If it is a path, the content of all that lies there counts too."""
    path = os.path.expanduser(named)
    inside = [os.path.join(folder, one) for folder, _, names in os.walk(path) for one in names]
    return [path, *([file, _file_digest(file)] for file in sorted([path, *inside]))]


def _checksum(stem: Path, entry: dict[str, Any], files: object, trace: str | None) -> str:
    variables = [os.environ.get(name) for name in entry["variables"]]
    releases = [_release(name) for name in entry["libraries"]]
    return _digest([stem.name, entry, files, variables, releases, trace])


def _digest(value: object) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()


def _file_digest(path: StrPath) -> str | None:
    """Of a file's content or a folder's names. None if there is none, or it cannot be read."""
    with suppress(OSError):
        if os.path.isdir(path):
            return _digest(sorted(set(os.listdir(path)) - {"__pycache__"}))
        if os.path.isfile(path):
            with open(path, "rb") as file:
                return hashlib.file_digest(file, "sha256").hexdigest()
    return None


@cache
def _own_source() -> str:
    return _digest([_file_digest(path) for path in sorted(Path(__file__).parents[1].rglob("*.py"))])


_providers = cache(metadata.packages_distributions)


@cache
def _release(library: str) -> str | None:
    """Its list of files holds its version, and also tells two builds of one version apart."""
    found = next(iter(metadata.distributions(name=library)), None)
    return _digest(found.read_text("RECORD") or found.version) if found else None
