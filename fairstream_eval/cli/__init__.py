"""The `fairstream` command. Each subcommand is a module with `configure` and `run`."""

import argparse
import io
import sys
from collections.abc import Sequence
from contextlib import suppress
from importlib import import_module
from typing import Any, NoReturn

from fairstream_eval.errors import InputError, printable

COMMANDS = {
    "score": "score a log of predictions",
    "monitor": "raise an alarm if a growing log goes beyond a limit",
    "scenarios": "list the built-in scenarios, or describe one",
    "generate": "write a scenario's stream and its change points to a file",
    "fit": "fit a population to a table",
    "hunt": "search for the drift that makes a learner most unfair",
    "reproduce": "reproduce the paper's table and figures",
}


class _StoreOnce(argparse.Action):
    """Store an option's value. argparse itself would drop all but the last of several."""

    given = False

    def __call__(
        self,
        parser: argparse.ArgumentParser,
        namespace: argparse.Namespace,
        values: object,
        option_string: str | None = None,
    ) -> None:
        if self.given and values != (earlier := getattr(namespace, self.dest)):
            parser.error(f"{option_string} takes one value, but has {earlier!r} and {values!r}")
        self.given = True
        setattr(namespace, self.dest, values)


class _Parser(argparse.ArgumentParser):
    def __init__(self, **options: Any) -> None:
        super().__init__(**options)
        self.register("action", None, _StoreOnce)

    def error(self, message: str) -> NoReturn:
        super().error(printable(message))


def comma_separated(text: str) -> list[str]:
    """The parts of `text` between its commas."""
    return [part.strip() for part in text.split(",")]


def main(argv: Sequence[str] | None = None) -> int:
    """Run the command with the arguments `argv`, or the process's own, and give its exit status."""
    if sys.stdout is None:
        return _refuse("standard output is closed.")
    if isinstance(sys.stdout, io.TextIOWrapper):
        # A terminal is written to in its own encoding, and files and pipes in UTF-8.
        encoding = None if sys.stdout.isatty() else "utf-8"
        sys.stdout.reconfigure(encoding=encoding, errors="backslashreplace")
    try:
        try:
            return _run(list(sys.argv[1:] if argv is None else argv))
        finally:
            _flush()
    except BrokenPipeError:  # as under `| head`, which needs no message
        return 2
    except InputError as error:
        return _refuse(str(error))
    except OSError as error:  # such as a full disk, which says nothing about fairness
        return _refuse(
            printable(f"{error.filename or 'input or output failed'}: {error.strerror or error}.")
        )
    except KeyboardInterrupt:
        return 130


def _run(arguments: list[str]) -> int:
    parser = _Parser(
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
    return options.run(options)


def _flush() -> None:
    try:
        sys.stdout.flush()
    except OSError as error:
        error.filename = "standard output"
        with suppress(OSError):  # or else Python tries again on exit, and changes the status
            sys.stdout.close()
        raise


def _refuse(message: str) -> int:
    with suppress(OSError):
        print(f"fairstream: {message}", file=sys.stderr)
    return 2
