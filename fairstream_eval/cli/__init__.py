"""The `fairstream` command.

A subcommand's module has `configure`, which adds its options to a parser, and `run`, which returns
its exit status. `generate` and `fit` share the module `scenarios`, where their names are suffixes.
"""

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

    def __call__(self, parser: Any, namespace: Any, values: Any, option_string: Any = None) -> None:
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
    except BrokenPipeError:  # The reader has left, as `head` does, which needs no message.
        return 2
    except InputError as error:
        return _refuse(str(error))
    except OSError as error:  # A full disk must not look like a verdict.
        return _refuse(f"{error.filename or 'input or output failed'}: {error.strerror or error}.")
    except KeyboardInterrupt:
        return 130


def _run(arguments: list[str]) -> int:
    parser = _Parser(
        prog="fairstream", description="Is a stream learner fair throughout a drifting stream?"
    )
    if arguments == ["--version"]:
        from importlib.metadata import version

        print(f"fairstream {version('fairstream-eval')}")
        return 0
    parser.add_argument("--version", action="store_true", help="show the version and exit")
    subparsers = parser.add_subparsers(required=True, metavar="COMMAND")
    for name, summary in COMMANDS.items():
        subparser = subparsers.add_parser(name, help=summary, description=summary)
        if arguments[:1] == [name]:  # The other commands' imports would slow this one's start.
            module, suffix = (
                ("scenarios", f"_{name}") if name in ("generate", "fit") else (name, "")
            )
            command = vars(import_module(f"{__name__}.{module}"))
            command[f"configure{suffix}"](subparser)
            subparser.set_defaults(run=command[f"run{suffix}"])
    options = parser.parse_args(arguments)
    return options.run(options)


def _flush() -> None:
    try:
        sys.stdout.flush()
    except OSError as error:
        error.filename = "standard output"
        with suppress(OSError):  # Python would try again on exit, and change the status.
            sys.stdout.close()
        raise


def _refuse(message: str) -> int:
    with suppress(OSError):
        print(printable(f"fairstream: {message}"), file=sys.stderr)
    return 2
