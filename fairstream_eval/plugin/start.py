"""Turning the plugin on: check every setting, then register the hooks."""

from collections.abc import Collection
from functools import partial

import pytest

from fairstream_eval.comparison.baseline import MODES, TOLERANCE, Baseline
from fairstream_eval.errors import InputError
from fairstream_eval.harness.workers import check_n_jobs
from fairstream_eval.plugin.collecting import Collecting
from fairstream_eval.plugin.items import grow_tree
from fairstream_eval.plugin.options import Options
from fairstream_eval.plugin.recording import Recording, Sending
from fairstream_eval.plugin.settings import Settings
from fairstream_eval.plugin.suite import ROOT, assemble
from fairstream_eval.report import check_report_path


def start(config: pytest.Config, keys: Collection[str]) -> None:
    try:
        _start(config, Options(config, keys))
    except InputError as error:
        raise pytest.UsageError(f"fairstream: {error}") from None


def _start(config: pytest.Config, options: Options) -> None:
    reports = [options.folder("report") / path for path in options.get("report", ())]
    for path in reports:
        check_report_path(path)
    baseline, updating = _baseline(options), bool(options.get("update"))
    if updating and not baseline:
        raise InputError("--fairstream-update needs a file: add --fairstream-baseline=PATH.")
    n_jobs = check_n_jobs(options.get("jobs"))
    # pytest would take these ids for paths.
    pasted = [argument for argument in config.args if argument.startswith(f"{ROOT}::")]
    config.args = [] if options.get("only") else [a for a in config.args if a not in pasted]
    settings = Settings(options)
    entrants = assemble(settings, pasted)

    register = config.pluginmanager.register
    if entrants:
        tree = partial(
            grow_tree,
            entrants=entrants,
            skip_inconclusive=settings.skip_inconclusive,
            baseline=baseline,
            updating=updating,
        )
        register(Collecting(tree, pasted, n_jobs), "fairstream-collecting")
    cases = [case for entrant in entrants for case in entrant.cases]
    recording = Recording(cases, reports, baseline if updating else None)
    register(Sending() if hasattr(config, "workerinput") else recording, "fairstream-recording")


def _baseline(options: Options) -> Baseline | None:
    mode = options.choice("baseline_mode", MODES)
    if not (path := options.get("baseline")):
        return None
    tolerance = options.get("baseline_tolerance", TOLERANCE)
    return Baseline(options.folder("baseline") / path, mode, tolerance)
