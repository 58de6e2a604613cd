"""Times each job beside its peer, each in a process of its own, and prints Markdown tables.

python -m benchmarks.speed [NAME ...]    only these jobs; a size can follow, as in windows=5000
"""

import importlib
import json
import resource
import subprocess
import sys
import time
from typing import NamedTuple

from tabulate import tabulate


class Job(NamedTuple):
    title: str
    ours: str
    peer: str | None = None
    sizes: tuple = ("",)  # rows, unless the title says otherwise


K, M = 1_000, 1_000_000
COMMANDS = ("score", "scenarios", "generate", "fit", "hunt", "reproduce")
SHORT, LONG = ("student-boy-support", "student-grade-adjustment"), "adult-gender-switch"
JOBS = {
    "readme": Job("The README's command against bare loops", "readme_command", "readme_loops"),
    "evaluate": Job("`fs.evaluate` against a bare loop", "evaluate", "bare_loop", (*SHORT, LONG)),
    "three-seeds": Job("The same for three seeds", "evaluate_seeds", "bare_loops", (*SHORT, LONG)),
    "open": Job("The same while the verdict stays open", "open_verdict", "bare_loop", SHORT[1:]),
    "parity": Job("`adaptive-parity` against the tree", "parity_loop", "bare_loop", (LONG,)),
    "cache": Job("A warm cache against a cold one, seeds", "warm_cache", "cold_cache", (3,)),
    "refit": Job("`fs.Refit` against row by row", "refit", "refit_row_by_row", (10 * K,)),
    "refit-laws": Job(
        "Its laws against its verdict", "refit_laws", "refit_verdict", ("debiasing",)
    ),
    "protocol": Job("A paper against other tools, seeds", "protocol", "glued_protocol", (10,)),
    "cores": Job("All cores against one, seeds", "protocol", "protocol_on_one_core", (10,)),
    "hunt": Job("The hunt on FABBOO against 0.1.0", "hunt", "first_hunt"),
    "ruptures": Job(
        "The detector against ruptures", "detector", "ruptures_detector", (5 * K, 50 * K)
    ),
    "changeforest": Job(
        "The detector against changeforest", "detector", "changeforest_detector", (M, 10 * M)
    ),
    "windows": Job("Windows against fairlearn", "windows", "fairlearn_windows", (5 * K, 500 * K)),
    "intervals": Job(
        "`fs.score` against fairlearn", "scorecard", "fairlearn_intervals", (5 * K, 50 * K)
    ),
    "groups": Job(
        "`fs.score` against a tenth of the groups", "many_groups", "few_groups", (20, 200)
    ),
    "pandas": Job("`fairstream score` against pandas", "score_command", "pandas_read", (50 * K,)),
    "duckdb": Job("`fairstream score` against DuckDB", "score_command", "duckdb_read", (10 * M,)),
    "ids": Job("`--id` against none", "score_with_ids", "score_without_ids", (10 * M,)),
    "json-lines": Job("JSON Lines against 0.1.0", "score_json", "first_score_json", (2 * M,)),
    "large-log": Job(
        "`fairstream score` against 0.1.0", "score_command", "first_score_command", (10 * M,)
    ),
    "plugin-off": Job(
        "The idle plugin against none", "pytest_with_plugin_off", "pytest_without_plugin"
    ),
    "warm-verdict": Job(
        "pytest with a warm cache", "warm_verdict", None, ("group-switch", "default")
    ),
    "score": Job("`fs.score` against 0.1.0", "scorecard", "first_scorecard", (10 * M,)),
    "weak-drift": Job("The detector on a weak drift", "weak_drift_detector", None, (50 * K,)),
    "running": Job("`RunningScore`", "running_score", None, (500 * K,)),
    "generate": Job("Generating rows", "generate", None, (500 * K,)),
    "long-run": Job("`fs.evaluate` of the tree", "long_run", None, (M,)),
    "fabboo": Job("`fs.evaluate` of FABBOO", "fabboo", None, (50 * K,)),
    "report": Job("The HTML report on 8 scenarios, seeds", "html_report", None, (10,)),
    "check-metric": Job("`check_metric` on fairlearn's parity", "metric_check"),
    "check-learner": Job("`check_learner` on the tree", "learner_check"),
    "start-up": Job("Starting a command", "start_up", None, COMMANDS),
}
SECONDS_OF_REPEATS = 3
ROUNDS = 3  # a shared machine's pace drifts, so quick jobs take turns with their peer


def measure_here(name, size):
    """The best time of as many calls as fit in a few seconds, and the largest process's memory."""
    from benchmarks import jobs

    home = jobs if hasattr(jobs, name) else importlib.import_module("benchmarks.learner_jobs")
    call, times = getattr(home, name)(size), []
    while sum(times) < SECONDS_OF_REPEATS and len(times) < 50:
        start = time.perf_counter()
        found = call()
        times.append(time.perf_counter() - start)
    peak = max(
        resource.getrusage(who).ru_maxrss
        for who in (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN)
    )
    print(json.dumps([min(times), peak / (2**20 if sys.platform == "darwin" else 2**10), found]))


def measure(name, size):
    code = f"from benchmarks.speed import measure_here; measure_here({name!r}, {size!r})"
    done = subprocess.run([sys.executable, "-c", code], check=True, stdout=subprocess.PIPE)
    seconds, megabytes, found = json.loads(done.stdout.splitlines()[-1])
    print(f"{name} {size}: {seconds:.4f} s", found or "", file=sys.stderr)
    return seconds, megabytes


def take_turns(names, size):
    results = {name: [] for name in names}
    for _ in range(ROUNDS):
        for name, own in results.items():
            if not own or own[0][0] < 5:
                own.append(measure(name, size))
    return [min(own) for own in results.values()]


def duration(seconds):
    return f"{seconds * 1000:.3g} ms" if seconds < 1 else f"{seconds:.3g} s"


def ratio(seconds, peer_seconds):
    if seconds > peer_seconds:
        return f"{seconds / peer_seconds:.2f} times as long"
    factor = peer_seconds / seconds
    return f"{factor:,.{2 if factor < 100 else 0}f} times as fast"


def main(arguments):
    chosen = [argument.partition("=")[::2] for argument in arguments or JOBS]
    if unknown := [name for name, _ in chosen if name not in JOBS]:
        sys.exit(f"There is no job {unknown[0]}. Choose from {', '.join(JOBS)}.")
    paired, alone = [], []
    for name, given in chosen:
        job = JOBS[name]
        for size in [int(given) if given.isdigit() else given] if given else job.sizes:
            (seconds, memory), *peers = take_turns(filter(None, (job.ours, job.peer)), size)
            shown = f"{size:,}" if isinstance(size, int) else size
            row = [f"`{name}`", job.title, shown, duration(seconds), f"{memory:.0f}"]
            for peer_seconds, peer_memory in peers:
                row += [duration(peer_seconds), f"{peer_memory:.0f}", ratio(seconds, peer_seconds)]
            (paired if peers else alone).append(row)
    headers = ["Name", "Job", "Size", "Time", "MB", "Peer's time", "Peer's MB", "Ratio"]
    for rows in filter(None, (paired, alone)):
        print(tabulate(rows, headers[: len(rows[0])], "github", disable_numparse=True), end="\n\n")


if __name__ == "__main__":
    main(sys.argv[1:])
