"""`fairstream generate`: write a stream for a program that we cannot drive."""

import shlex
from argparse import ArgumentParser, Namespace
from collections.abc import Iterator
from pathlib import Path

import pandas as pd

from fairstream_eval.errors import InputError, printable
from fairstream_eval.files import write_text
from fairstream_eval.scenario import load_scenario
from fairstream_eval.scenario.schema import Schema
from fairstream_eval.tables import write_table


def configure(parser: ArgumentParser) -> None:
    """Add the command's options to `parser`."""
    parser.add_argument("scenario", metavar="NAME|PATH")
    parser.add_argument(
        "-o",
        "--output",
        required=True,
        type=Path,
        metavar="FILE",
        help="a .csv, .tsv, .parquet or .arff file; the change points go to FILE.changepoints",
    )
    parser.add_argument("--seed", type=int, default=0, help="default: 0")


def run(options: Namespace) -> int:
    """Write the stream that `options` name, and return the exit status."""
    scenario = load_scenario(options.scenario)
    if options.output.resolve() in {path.resolve() for path in scenario.files}:
        raise InputError(f"the output would overwrite the scenario's data in {options.output}.")
    stream, schema = scenario.generate(options.seed), scenario.schema
    changepoints = ",".join(map(str, stream.changepoints))

    frame = stream.features
    # MOA takes the last column as the class, and needs it to be nominal.
    nominal = options.output.suffix.lower() == ".arff"
    labels = stream.labels.view("int8")
    frame[schema.target] = (
        pd.Categorical.from_codes(labels, pd.Index(["0", "1"])) if nominal else labels
    )
    write_table(frame, options.output, comment=f"change points: {changepoints or 'none'}")
    write_text(f"{options.output}.changepoints", f"{changepoints}\n")

    flags = [f"--label={schema.target}", "--prediction=prediction", *_group_flags(schema)]
    flags += [] if schema.harmful is None else ["--harmful" if schema.harmful else "--beneficial"]
    flags.append(f"--changepoints={changepoints}")  # if empty, it says that there are none
    print(
        printable(
            f"Wrote {len(stream):,} rows to {options.output}, with {options.output}.changepoints.\n"
            f"Score a log of predictions on them with:\n  fairstream score LOG {shlex.join(flags)}"
        )
    )
    return 0


def _group_flags(schema: Schema) -> Iterator[str]:
    """The options that divide a log into the scenario's groups."""
    yield from (f"--group={column}" for column in schema.group_columns)
    for column, bands in schema.bands.items():
        yield f"--bands={column}=" + ",".join(str(band.at_least) for band in bands[1:])
    for member in () if schema.protected is None else schema.members[schema.protected]:
        parts = member if len(schema.group_columns) > 1 else [member]
        yield "--protected=" + " & ".join(map(str, parts))
