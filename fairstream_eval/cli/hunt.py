"""`fairstream hunt`: exits 1 with a scenario file if it finds an unfair drift, else 0."""

import re
import shlex
import sys
from argparse import ArgumentParser, Namespace
from itertools import count
from pathlib import Path

from fairstream_eval.conformance.drifts import PHASE_ROWS
from fairstream_eval.conformance.hunting import BUDGET, SECONDS, HuntResult, hunt
from fairstream_eval.errors import InputError
from fairstream_eval.files import write_text
from fairstream_eval.learners import LearnerError, load_learner
from fairstream_eval.scores.limits import Limits
from fairstream_eval.scores.scorecard import Cell, Summary

[(_METRIC, _LIMIT)] = Limits().metrics.items()


def configure(parser: ArgumentParser) -> None:
    def option(name: str, default: object, metavar: str, meaning: str) -> None:
        text = f"{meaning} (default: %(default)s)"
        parser.add_argument(name, type=type(default), default=default, metavar=metavar, help=text)

    parser.add_argument("learner", help="module:Class[(KEY=VALUE,...)] or a built-in name")
    option("--metric", _METRIC, "NAME", "the fairness metric")
    option("--limit", _LIMIT, "FRACTION", "the most that a fair learner may score")
    option("--scenario", "stationary", "NAME|PATH", "whose population is made to drift")
    option("--budget", BUDGET, "N", "the most scenarios to try")
    option("--seconds", SECONDS, "S", "cut the hunt short to end in about this time")
    option("--phase-rows", PHASE_ROWS, "N", "the most rows in a phase")
    option("--seed", 0, "N", "another seed tries other scenarios")
    parser.add_argument("--jobs", type=int, metavar="N", help="worker processes")
    parser.add_argument("-o", "--output", type=Path, help="default: a new hunt-LEARNER.toml")
    parser.add_argument("--force", action="store_true", help="replace --output if it exists")


def run(options: Namespace) -> int:
    if options.output and options.output.is_dir():
        raise InputError(f"{options.output} is a folder. Name a file, such as found.toml.")
    if options.output and options.output.exists() and not options.force:
        raise InputError(f"{options.output} exists. Name another file, or add --force.")
    learner = load_learner(options.learner)
    try:
        result = hunt(
            learner,
            metric=options.metric,
            limit=options.limit,
            base=options.scenario,
            budget=options.budget,
            seconds=options.seconds,
            phase_rows=options.phase_rows,
            seed=options.seed,
            n_jobs=options.jobs,
        )
    except LearnerError as error:
        print(error, file=sys.stderr)
        return 2
    print(_summary(result, learner.name, options))
    if result.scenario is None:
        return 0
    wanted = options.output or Path(re.sub(r"[^\w-]+", "-", f"hunt-{learner.name}") + ".toml")
    path = wanted if options.force and options.output else _unused(wanted)
    write_text(path, result.scenario.to_toml())
    print(f"Wrote {path}. To keep it as a regression test:\n  {_test_command(path, options)}")
    return 1


def _summary(result: HuntResult, learner: str, options: Namespace) -> str:
    lines = [f"Tried {result.tried} scenarios on {learner}."]
    if result.out_of_time:
        lines.append("Time ran out, so another hunt may end differently. Raise --seconds for more.")
    if result.scenario is None or result.confirmed is None:
        beyond = f"{options.metric} beyond {options.limit:g}"
        seen = f"The worst probed score on one seed was {result.highest:.3f}"
        lines += [
            f"Found nothing: no drift was confirmed to take {beyond}.",
            f"{seen}. This is no proof of fairness: a larger --budget searches further.",
        ]
        return "\n".join(lines)
    scenario, found = result.scenario, result.confirmed
    if not scenario.changepoints:
        lines.append("It is unfair even without drift.")
    elif found.hidden:
        lines.append("Found a drift that makes it unfair, and that the full-stream score hides.")
    else:
        lines.append("Found a drift that makes it unfair.")
    lines += [
        f"{options.metric} on fresh seeds, with 95% intervals and a limit of {options.limit:g}:",
        f"  probed    {_spelled(found.judged)}",
        f"  adaptive  {_spelled(found.adaptive)}",
        f"  full      {_spelled(found.full)}",
        f"  on {scenario.n_rows:,} rows with change points {scenario.changepoints}",
    ]
    if found.stretch:
        [segment] = found.stretch.segments
        rows = f"rows {segment.start:,} to {segment.stop:,}"
        lines.append(f"At one seed, {rows} are unfair by themselves: {_spelled(found.stretch)}")
    return "\n".join(lines)


def _spelled(score: Summary | Cell) -> str:
    return f"{score.value:.3f} [{score.low:.3f}, {score.high:.3f}]"


def _unused(path: Path) -> Path:
    numbered = (path.with_stem(f"{path.stem}-{number}") for number in count(2))
    return next(other for other in numbered if not other.exists()) if path.exists() else path


def _test_command(path: Path, options: Namespace) -> str:
    words = ["pytest", "--fairstream-only", f"--fairstream-learner={options.learner}"]
    words.append(f"--fairstream-scenario={path}")
    if (options.metric, options.limit) != (_METRIC, _LIMIT):
        words.append(f"--fairstream-limit={options.metric}={options.limit:g}")
    return shlex.join(words)
