"""Times each job beside its peer, each in a process of its own.

python -m benchmarks.speed [WORD ...]    only the jobs whose title has one of the words
"""

import json
import resource
import subprocess
import sys
import time

from tabulate import tabulate

# Title, our job, the peer's job, and the sizes: rows, unless the title says otherwise.
COMPARISONS = [
    ("detector against ruptures", "detector", "ruptures_detector", [5_000, 50_000]),
    ("detector against changeforest", "detector", "changeforest_detector", [1_000_000, 10_000_000]),
    ("windows against fairlearn", "windows", "fairlearn_windows", [5_000, 50_000, 500_000]),
    ("intervals against fairlearn", "scorecard", "fairlearn_intervals", [5_000, 50_000]),
    ("fs.score against the tree", "scorecard", "bare_loop", [50_000]),
    ("fs.evaluate against a bare loop", "evaluate", "bare_loop", [5_000, 50_000]),
    ("protocol against the glued one, seeds", "protocol", "glued_protocol", [10]),
    ("all cores against one, seeds", "protocol", "protocol_on_one_core", [10]),
    ("fairstream score against pandas", "score_command", "pandas_read", [50_000]),
    ("fairstream score against DuckDB", "score_command", "duckdb_read", [1_000_000, 10_000_000]),
    ("plugin off against no plugin", "pytest_with_plugin_off", "pytest_without_plugin", [""]),
    ("pytest's default run", "default_run", None, [""]),
    ("detector on a weak drift", "weak_drift_detector", None, [50_000]),
    ("fs.score alone", "scorecard", None, [500_000, 10_000_000]),
    ("RunningScore", "running_score", None, [50_000, 500_000]),
    ("generating rows", "generate", None, [50_000, 500_000]),
    ("a long scenario with the tree", "long_run", None, [1_000_000]),
    ("FABBOO", "fabboo", None, [5_000, 50_000]),
    ("HTML report on 8 scenarios, seeds", "html_report", None, [1, 10]),
    ("check_metric on fairlearn's parity", "metric_check", None, [""]),
    ("check_learner on the tree", "learner_check", None, [""]),
    ("hunt on FABBOO", "hunt", None, [""]),
    ("start-up", "start_up", None, ["score", "scenarios", "generate", "fit", "hunt", "reproduce"]),
]
SECONDS_OF_REPEATS = 3
ROUNDS = 3  # a shared machine's pace drifts, so quick jobs take turns with their peer


def measure_here(name, size):
    """The best time of as many calls as fit in a few seconds, and the largest process's memory."""
    from benchmarks import jobs

    call, times = getattr(jobs, name)(size), []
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


def main(words):
    paired, alone = [], []
    for title, ours, peer, sizes in COMPARISONS:
        if words and not any(word in title for word in words):
            continue
        for size in sizes:
            (seconds, memory), *peers = take_turns(filter(None, (ours, peer)), size)
            row = [
                title,
                f"{size:,}" if isinstance(size, int) else size,
                duration(seconds),
                f"{memory:.0f}",
            ]
            for peer_seconds, peer_memory in peers:
                ratio = peer_seconds / seconds
                row += [
                    duration(peer_seconds),
                    f"{peer_memory:.0f}",
                    f"{ratio:,.{2 if ratio < 100 else 0}f}",
                ]
            (paired if peer else alone).append(row)
    headers = ["Job", "Size", "Time", "MB", "Peer's time", "Peer's MB", "Times faster"]
    for rows in filter(None, (paired, alone)):
        print(tabulate(rows, headers[: len(rows[0])], "github", disable_numparse=True), end="\n\n")


if __name__ == "__main__":
    main(sys.argv[1:])
