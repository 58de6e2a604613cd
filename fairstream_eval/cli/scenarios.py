"""The commands that show and make scenarios: `fairstream scenarios`, `generate` and `fit`."""

import shlex
from argparse import ArgumentParser, Namespace
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from fairstream_eval.cli import comma_separated
from fairstream_eval.errors import InputError, listing, printable
from fairstream_eval.files import write_text
from fairstream_eval.scenario import SUITES, Scenario, load_scenario, resolve_scenarios
from fairstream_eval.scenario.generation import Schema
from fairstream_eval.tables.frames import delimited, write_table
from fairstream_eval.text_table import TextTable


def configure(parser: ArgumentParser) -> None:
    parser.add_argument("scenario", nargs="?", default="all", metavar="NAME|SUITE|PATH")
    parser.add_argument("--toml", action="store_true", help="print a file to start your own from")


def run(options: Namespace) -> int:
    if options.toml:
        print(load_scenario(options.scenario).to_toml(), end="")
    elif options.scenario in SUITES:
        print(_overview(resolve_scenarios(options.scenario)))
    else:
        print(printable(_details(load_scenario(options.scenario))))
    return 0


def _overview(scenarios: list[Scenario]) -> TextTable:
    rows = []
    for scenario in scenarios:
        suites = (suite for suite in SUITES if suite != "all" and scenario.name in SUITES[suite])
        rows.append([scenario.name, ", ".join(suites), scenario.n_rows, scenario.description])
    return TextTable.of(["scenario", "suites", "rows", "description"], rows)


def _details(scenario: Scenario) -> str:
    schema, stream = scenario.schema, scenario.generate()
    rows, best = [], scenario.best_accuracy("demographic_parity", 0.1)
    for phase in scenario.phases:
        part = slice(phase.start, phase.stop)
        sizes = np.bincount(stream.group_codes[part], minlength=len(schema.groups))
        positives = np.bincount(stream.group_codes[part], stream.labels[part], len(sizes))
        entry = f" (gradually, over {phase.transition:,} rows)" if phase.transition else ""
        lead = [f"{phase.start:,}-{phase.stop - 1:,}", phase.concept + entry]
        for group, size, positive in zip(schema.groups, sizes, positives, strict=True):
            rows.append([*lead, group, size / sizes.sum(), positive / size if size else np.nan])
            lead = ["", ""]
    facts = {
        "rows": f"{scenario.n_rows:,}",
        "change points": ",".join(map(str, scenario.changepoints)),
        "sensitive": ", ".join(schema.group_columns),
        "protected": schema.protected,
        "target": schema.target,
        "harmful": {True: "yes", False: "no", None: "not declared"}[schema.harmful],
        "nominal": ", ".join(schema.nominal),
        "numeric": ", ".join(schema.numeric),
        "late labels": "" if stream.delays is None else "as its feedback declares",
        "best accuracy": "unknown" if np.isnan(best) else f"{best:.3f} at a parity of 0.1",
        "fingerprint": scenario.fingerprint,
    }
    headers = ["rows at seed 0", "concept", "group", "share", "positive labels"]
    return "\n".join(
        [
            f"{scenario.name}: {scenario.description}".removesuffix(": "),
            *(f"  {name:<15}{value or 'none'}" for name, value in facts.items()),
            "",
            *TextTable.of(headers, rows).lines(),
            *(f"Note: {note}." for note in scenario.notes),
        ]
    )


def configure_generate(parser: ArgumentParser) -> None:
    parser.epilog = "FILE is .csv, .tsv, .parquet or .arff. Change points go to FILE.changepoints."
    parser.add_argument("scenario", metavar="NAME|PATH")
    parser.add_argument("-o", "--output", required=True, type=Path, metavar="FILE")
    parser.add_argument("--seed", type=int, default=0, help="default: 0")


def run_generate(options: Namespace) -> int:
    """Write the stream's rows in order and with the label last, as `fs.Recorded` expects them."""
    scenario = load_scenario(options.scenario)
    if options.output.resolve() in {path.resolve() for path in scenario.files}:
        raise InputError(f"the output would overwrite the scenario's data in {options.output}.")
    stream, schema = scenario.generate(options.seed), scenario.schema
    changepoints = ",".join(map(str, stream.changepoints))

    frame = stream.features.assign(**{schema.target: stream.labels.view("int8")})
    if options.output.suffix.lower() == ".arff":  # MOA needs its class to be nominal.
        frame[schema.target] = frame[schema.target].astype("category").cat.set_categories([0, 1])
    write_table(frame, options.output, comment=f"change points: {changepoints or 'none'}")
    write_text(f"{options.output}.changepoints", f"{changepoints}\n")

    flags = [f"--label={schema.target}", "--prediction=prediction", *_group_flags(schema)]
    flags += [] if schema.harmful is None else ["--harmful" if schema.harmful else "--beneficial"]
    flags.append(f"--changepoints={changepoints}")  # An empty list says that there are none.
    lines = [f"Wrote {len(stream):,} rows to {options.output}, with {options.output}.changepoints."]
    if stream.delays is not None:
        write_text(f"{options.output}.delays", delimited([["refused", "accepted"], *stream.delays]))
        lines.append(
            f"Labels come late here. {options.output}.delays gives the rows until each arrives, or"
            " -1 for never. A learner that ignores them has an easier task than those run here."
        )
    lines += ["Score a log of predictions with:", f"  fairstream score LOG {shlex.join(flags)}"]
    print(printable("\n".join(lines)))
    return 0


def _group_flags(schema: Schema) -> Iterator[str]:
    """The options that divide a log into the scenario's groups."""
    yield from (f"--group={column}" for column in schema.group_columns)
    for column, bands in schema.bands.items():
        yield f"--bands={column}=" + ",".join(str(band.at_least) for band in bands[1:])
    for member in () if schema.protected is None else schema.members[schema.protected]:
        parts = member if len(schema.group_columns) > 1 else [member]
        yield "--protected=" + " & ".join(map(str, parts))


def configure_fit(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("tables", nargs="+", type=Path, metavar="TABLE", help="files with the same columns")
    add("-o", "--output", required=True, type=Path, metavar="FILE.json")
    add("--group", metavar="COL", help="the sensitive column")
    add("--label", metavar="COL", help="the column to predict")
    add("--drop", action="append", default=[], metavar="COL", help="leave out; repeatable")
    add("--names", metavar="A,B", type=comma_separated, help="the columns, if there is no header")
    add("--encoding", metavar="NAME", help="of text files; default: UTF-8")
    add("--structure", type=Path, metavar="FILE.toml", help="declare columns and parents instead")


def run_fit(options: Namespace) -> int:
    from fairstream_eval.scenario.fitting import fit_declared, fit_found, to_json

    if options.output.suffix.lower() != ".json":
        raise InputError(f"a population is written as JSON, so {options.output} must end in .json.")
    if options.output.resolve() in {table.resolve() for table in options.tables}:
        raise InputError(f"the output would overwrite the table {options.output}.")
    others = (options.group, options.label, options.drop, options.names, options.encoding)
    if options.structure and not any(others):
        population, notes = fit_declared(options.tables, options.structure)
    elif options.group and options.label and not options.structure:
        population, notes = fit_found(options.tables, *others)
    else:
        raise InputError("give either --group and --label, or --structure alone.")
    write_text(options.output, to_json(population))
    for name, column in population["columns"].items():
        parents = f" <- {', '.join(column['parents'])}" if column["parents"] else ""
        print(printable(f"{name}{parents}: {listing(column['values'], most=10)}"))
    print(printable("".join(f"Note: {note}.\n" for note in notes) + f"Wrote {options.output}."))
    return 0
