"""The learners' runs, kept in a folder so that each is made only once."""

import hashlib
from collections.abc import Sequence
from importlib.metadata import version
from importlib.resources import files
from pathlib import Path

from joblib import Parallel, delayed
from tqdm import tqdm

from fairstream_eval.errors import InputError
from fairstream_eval.harness import run_learner
from fairstream_eval.learners import Learner
from fairstream_eval.scenario import Scenario
from fairstream_eval.tables.trace_files import load_trace, save_trace
from fairstream_eval.traces.trace import Trace

Pair = tuple[Learner, Scenario]


def collect_traces(
    pairs: Sequence[Pair], seeds: int, folder: Path, n_jobs: int
) -> dict[tuple[str, str], list[Trace]]:
    """By learner's and scenario's name, one trace for each seed."""
    code = _learners_version()
    jobs = {
        _path(folder, code, learner, scenario, seed): (learner, scenario, seed)
        for learner, scenario in pairs
        for seed in range(seeds)
    }
    missing = {path: job for path, job in jobs.items() if not _readable(path)}
    rows = sum(scenario.n_rows for _, scenario, _ in missing.values())
    if missing:
        with tqdm(total=rows, desc="learning", unit=" rows", unit_scale=True, disable=None) as bar:
            parallel = Parallel(n_jobs, return_as="generator_unordered")
            for done in parallel(delayed(_run)(path, *job) for path, job in missing.items()):
                bar.update(done)
    traces: dict[tuple[str, str], list[Trace]] = {}
    for path, (learner, scenario, _) in jobs.items():
        traces.setdefault((learner.name, scenario.name), []).append(load_trace(path))
    return traces


def _learners_version() -> str:
    """The releases, and the reference learners' source, which a checkout changes between them."""
    folder = files("fairstream_eval.learners.reference")
    sources = [file.read_text("utf-8") for file in folder.iterdir() if file.name.endswith(".py")]
    return "\n".join([version("fairstream-eval"), version("river"), *sorted(sources)])


def _path(folder: Path, code: str, learner: Learner, scenario: Scenario, seed: int) -> Path:
    """The name holds a digest of what decides the trace, so a stale one is never found."""
    origin = repr([code, learner.source, learner.params, scenario.fingerprint])
    digest = hashlib.sha256(origin.encode()).hexdigest()[:12]
    return folder / learner.name / f"{scenario.name}-seed{seed}-{digest}.trace"


def _readable(path: Path) -> bool:
    try:
        load_trace(path)
    except InputError:
        return False
    return True


def _run(path: Path, learner: Learner, scenario: Scenario, seed: int) -> int:
    save_trace(run_learner(learner, scenario, seed), path)
    return scenario.n_rows
