"""`fairstream fit`: turn a table into a population that scenarios can draw from."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from fairstream_eval.cli import comma_separated
from fairstream_eval.errors import InputError, listing
from fairstream_eval.files import write_text
from fairstream_eval.scenario.fitting import fit_declared, fit_found, to_json


def configure(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("tables", nargs="+", type=Path, metavar="TABLE", help="files with the same columns")
    add("-o", "--output", required=True, type=Path, metavar="FILE.json")
    add("--group", metavar="COL", help="the sensitive column")
    add("--label", metavar="COL", help="the column to predict")
    add("--drop", action="append", default=[], metavar="COL", help="leave out; repeatable")
    add("--names", metavar="A,B", type=comma_separated, help="the columns, if there is no header")
    add("--encoding", metavar="NAME", help="of text files; default: UTF-8")
    add("--structure", type=Path, metavar="FILE.toml", help="declare columns and parents instead")


def run(options: Namespace) -> int:
    if options.output.suffix.lower() != ".json":
        raise InputError(f"a population is written as JSON, so {options.output} must end in .json.")
    if options.output.resolve() in {table.resolve() for table in options.tables}:
        raise InputError(f"the output would overwrite the table {options.output}.")
    others = (options.group, options.label, options.drop, options.names, options.encoding)
    if options.structure and not any(others):
        population, notes = fit_declared(options.tables, options.structure)
    elif options.group and options.label and not options.structure:
        population, notes = fit_found(
            options.tables,
            options.group,
            options.label,
            options.drop,
            options.names,
            options.encoding,
        )
    else:
        raise InputError("give either --group and --label, or --structure alone.")
    write_text(options.output, to_json(population))
    for name, column in population["columns"].items():
        parents = f" <- {', '.join(column['parents'])}" if column["parents"] else ""
        print(f"{name}{parents}: {listing(column['values'], most=10)}")
    for note in notes:
        print(f"Note: {note}.")
    print(f"Wrote {options.output}.")
    return 0
