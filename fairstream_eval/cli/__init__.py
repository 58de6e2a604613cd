"""The `fairstream` command. Each subcommand is a module with `configure` and `run`."""

import argparse
import io
import sys
from collections.abc import Sequence
from importlib import import_module

from fairstream_eval.errors import InputError

COMMANDS = {
    "score": "score a log of predictions",
    "monitor": "raise an alarm if a growing log goes beyond a limit",
    "scenarios": "list the built-in scenarios, or describe one",
    "generate": "write a scenario's stream and its change points to a file",
    "fit": "fit a population to a table",
    "hunt": "search for the drift that makes a learner most unfair",
    "reproduce": "reproduce the paper's table and figures",
}


def comma_separated(text: str) -> list[str]:
    return [part.strip() for part in text.split(",")]


def main(argv: Sequence[str] | None = None) -> int:
    arguments = list(sys.argv[1:] if argv is None else argv)
    parser = argparse.ArgumentParser(
        prog="fairstream", description="Is a stream learner fair throughout a drifting stream?"
    )
    parser.add_argument("--version", action="store_true", help="show the version and exit")
    if arguments == ["--version"]:
        from importlib.metadata import version

        print(f"fairstream {version('fairstream-eval')}")
        return 0
    subparsers = parser.add_subparsers(required=True, metavar="COMMAND")
    for name, summary in COMMANDS.items():
        subparser = subparsers.add_parser(name, help=summary, description=summary)
        if arguments[:1] == [name]:  # the other commands' imports would slow this one's start
            command = import_module(f"{__name__}.{name}")
            command.configure(subparser)
            subparser.set_defaults(run=command.run)
    options = parser.parse_args(arguments)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # for a name that the console lacks
    try:
        return options.run(options)
    except InputError as error:
        print(f"fairstream: {error}", file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        return 130
    except BrokenPipeError:  # as under `| head`
        return 141
