"""`fairstream scenarios`: list the built-in scenarios, or describe one."""

from argparse import ArgumentParser, Namespace

import numpy as np
from tabulate import tabulate

from fairstream_eval.scenario import SUITES, Scenario, load_scenario, resolve_scenarios


def configure(parser: ArgumentParser) -> None:
    parser.add_argument("scenario", nargs="?", default="all", metavar="NAME|SUITE|PATH")
    parser.add_argument("--toml", action="store_true", help="print a file to start your own from")


def run(options: Namespace) -> int:
    if options.toml:
        print(load_scenario(options.scenario).to_toml(), end="")
    elif options.scenario in SUITES:
        print(_overview(resolve_scenarios(options.scenario)))
    else:
        print(_details(load_scenario(options.scenario)))
    return 0


def _overview(scenarios: list[Scenario]) -> str:
    rows = [
        (
            scenario.name,
            ", ".join(k for k, names in SUITES.items() if k != "all" and scenario.name in names),
            scenario.n_rows,
            scenario.description,
        )
        for scenario in scenarios
    ]
    return tabulate(rows, ["scenario", "suites", "rows", "description"], intfmt=",")


def _details(scenario: Scenario) -> str:
    schema, stream = scenario.schema, scenario.generate()
    rows = []
    for phase in scenario.phases:
        part = slice(phase.start, phase.stop)
        sizes = np.bincount(stream.group_codes[part], minlength=len(schema.groups))
        positives = np.bincount(stream.group_codes[part], stream.labels[part], len(sizes))
        entry = f" (gradually, over {phase.transition:,} rows)" if phase.transition else ""
        lead = [f"{phase.start:,}-{phase.stop - 1:,}", phase.concept + entry]
        for group, size, positive in zip(schema.groups, sizes, positives, strict=True):
            rate = f"{positive / size:.3f}" if size else "undefined"
            rows.append([*lead, group, f"{size / sizes.sum():.3f}", rate])
            lead = ["", ""]
    facts = {
        "rows": f"{scenario.n_rows:,}",
        "change points": ",".join(map(str, scenario.changepoints)),
        "sensitive": ", ".join(schema.group_columns),
        "protected": schema.protected,
        "target": schema.target,
        "positive is": {True: "bad news", False: "good news", None: "not declared"}[schema.harmful],
        "nominal": ", ".join(schema.nominal),
        "numeric": ", ".join(schema.numeric),
        "fingerprint": scenario.fingerprint,
    }
    headers = ["rows at seed 0", "concept", "group", "share", "positive labels"]
    return "\n".join(
        [
            f"{scenario.name}: {scenario.description}".removesuffix(": "),
            *(f"  {name:<15}{value or 'none'}" for name, value in facts.items()),
            "",
            tabulate(rows, headers, disable_numparse=True),
            *(f"Note: {note}." for note in scenario.notes),
        ]
    )
