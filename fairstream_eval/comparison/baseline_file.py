"""The file that holds a baseline: JSON that a person can read in a diff."""

import json
import math
import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from fairstream_eval.errors import InputError
from fairstream_eval.files import check_version, unwinding_on_sigterm, write_text

FORMAT = "fairstream baseline"
VERSION = 2
_LOCK_SECONDS = 60  # an update holds the lock for a moment only


@dataclass(frozen=True)
class Entry:
    """One learner on one scenario. Scores go by names such as "METRIC SEGMENTATION"."""

    scenario: str  # its fingerprint
    settings: dict[str, Any]
    versions: dict[str, str]
    seeds: list[int]
    scores: dict[str, list[float]]  # one for each seed
    errors: dict[str, float] | None  # the standard error at one seed; format 1 has none

    def by_seed(self, name: str) -> dict[int, float]:
        return dict(zip(self.seeds, self.scores[name], strict=True))


def read_entries(path: Path) -> dict[tuple[str, str], Entry]:
    """By the names of the learner and the scenario. A file that does not exist has none."""
    try:
        content = json.loads(path.read_bytes())
        if not isinstance(content, dict) or content.get("format") != FORMAT:
            raise InputError(f"{path} is not a baseline file.")
        check_version(f"the baseline {path}", content["version"], VERSION)
        return {
            (learner, scenario): _decode(stored)
            for learner, scenarios in content["learners"].items()
            for scenario, stored in scenarios.items()
        }
    except FileNotFoundError:
        return {}
    except OSError as error:
        raise InputError(f"cannot read the baseline {path}: {error.strerror}.") from None
    except InputError:
        raise
    except (ValueError, KeyError, TypeError, AttributeError, RecursionError) as error:
        cause = f"it lacks {error}" if isinstance(error, KeyError) else error
        raise InputError(
            f"the baseline {path} is damaged: {cause}."
            " Restore it, or delete it and record it again."
        ) from None


def update_entries(path: Path, entries: Mapping[tuple[str, str], Entry]) -> None:
    """Replace these entries and keep all others, also those that another run is writing."""
    from filelock import SoftFileLock, Timeout

    target = path.resolve()
    lock = target.with_name(f".{target.name}.lock")  # this kind of lock removes its file
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        with unwinding_on_sigterm(), SoftFileLock(lock, timeout=_LOCK_SECONDS):
            write_text(path, _as_text({**read_entries(path), **entries}))
    except Timeout:
        raise InputError(f"cannot write {path}: if no run is updating it, delete {lock}.") from None
    except OSError as error:
        raise InputError(f"cannot write {path}: {error.strerror}.") from None


def _decode(stored: Mapping[str, Any]) -> Entry:
    scores = {name: [float(value) for value in row] for name, row in stored["scores"].items()}
    lengths = {len(row) for row in scores.values()}
    seeds = [int(seed) for seed in stored.get("seeds", range(max(lengths, default=0)))]
    errors = {k: float(v) for k, v in stored["errors"].items()} if "errors" in stored else None
    parts = stored["fingerprint"]["scenario"], stored["fingerprint"]["settings"], stored["versions"]
    if list(map(type, parts)) != [str, dict, dict] or lengths != {len(seeds)} or not seeds:
        raise ValueError("an entry has lost some of its scores or its fingerprint")
    return Entry(*parts, seeds, scores, errors)


def _encode(entry: Entry) -> dict[str, Any]:
    return {
        "fingerprint": {"scenario": entry.scenario, "settings": entry.settings},
        "versions": entry.versions,
        "seeds": entry.seeds,
        # JSON has no NaN or infinity, so those are stored as text.
        "scores": {
            name: [value if math.isfinite(value) else str(value) for value in row]
            for name, row in entry.scores.items()
        },
        **({} if entry.errors is None else {"errors": entry.errors}),
    }


def _as_text(entries: Mapping[tuple[str, str], Entry]) -> str:
    learners: dict[str, dict[str, Any]] = {}
    for (learner, scenario), entry in entries.items():
        learners.setdefault(learner, {})[scenario] = _encode(entry)
    content = {"format": FORMAT, "version": VERSION, "learners": learners}
    text = json.dumps(content, indent=2, sort_keys=True, ensure_ascii=False) + "\n"
    # One score a line. Only the layout has real line breaks, so no name can match.
    return re.sub(r"(?s)\[\n *(.*?)\n *\]", lambda m: re.sub(r"\n *", " ", f"[{m[1]}]"), text)
