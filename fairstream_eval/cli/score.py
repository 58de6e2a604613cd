"""`fairstream score`: the scorecard of a log or a saved trace, and its verdict."""

import sys
from argparse import ArgumentParser, Namespace

from fairstream_eval.api.logs import log_scoring
from fairstream_eval.cli import log_input
from fairstream_eval.errors import printable
from fairstream_eval.harness.settings.options import declared
from fairstream_eval.harness.settings.score_options import ScoreOptions
from fairstream_eval.report import FORMATS, Audit, check_report_path, render, write_report
from fairstream_eval.report.explanation import notes


def configure(parser: ArgumentParser) -> None:
    parser.epilog = "Exit status: 0, or 1 if the log does not pass a limit, or 2 for bad input."
    log_input.add_arguments(parser)

    add = parser.add_argument_group("scoring and judging").add_argument
    for name, option in declared(ScoreOptions).items():
        flag = "--" + (option.flag or name).replace("_", "-")
        if not option.placeholder:
            add(flag, dest=name, action="store_true", default=None, help=option.help)
        elif option.repeatable:
            flags = dict.fromkeys([flag.removesuffix("s"), flag])
            add(*flags, dest=name, action="append", metavar=option.placeholder, help=option.help)
        else:
            add(flag, dest=name, metavar=option.placeholder, help=option.help)

    add = parser.add_argument_group("output").add_argument
    add("-v", "--verbose", action="store_true", help="show every metric, not only the judged ones")
    add("--format", choices=FORMATS, default="text", help="of standard output")
    add("--report", metavar="PATH", action="append", help="write .html, .json, .csv, .md or .tex")


def run(arguments: Namespace) -> int:
    options = {
        name: option.parse(text) if option.placeholder else text
        for name, option in declared(ScoreOptions).items()
        if (text := getattr(arguments, name)) is not None
    }
    scoring, reports = log_scoring(options), arguments.report or ()
    for path in reports:
        check_report_path(path)
        log_input.check_output(arguments, path)

    card = scoring.score(log_input.read(arguments))
    audit = Audit.of(card, log_input.name(arguments), scoring.limits_on())
    for path in reports:
        write_report([audit], path)
    print(render([audit], arguments.format, arguments.verbose).rstrip("\n"))
    if arguments.format == "csv":  # A table has no place for the notes and the verdict.
        for remark in [*notes(audit), *([] if audit.verdict is None else [audit.status])]:
            print(f"fairstream: {printable(remark)}", file=sys.stderr)
    return 0 if audit.verdict is None or audit.verdict.passed else 1
