"""All the options of an evaluation, checked once. The front ends only translate into these."""

# ruff: noqa: RUF009 - `option` makes a field
from __future__ import annotations

from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import product
from os import PathLike
from typing import TYPE_CHECKING, Any

from fairstream_eval.errors import InputError, whole_number
from fairstream_eval.harness.settings.options import (
    Option,
    RunOptions,
    comma_separated,
    declared,
    number,
    option,
    recorded,
)
from fairstream_eval.harness.settings.score_options import ScoreOptions

if TYPE_CHECKING:
    from fairstream_eval.files import StrPath
    from fairstream_eval.harness.settings.scoring import Scoring
    from fairstream_eval.scenario import Scenario
    from fairstream_eval.scores.limits import Limits
    from fairstream_eval.scores.scorecard import Scorecard
    from fairstream_eval.traces.trace import Trace

DEFAULT_SEEDS = 3
MOST_SEEDS = 10_000
_TWO_DOUBLINGS = 4
_WITH_KNOWN_BEST = ("demographic_parity", "equal_opportunity")


def _parse_seeds(text: str) -> object:
    return [number(seed) for seed in comma_separated([text])] if "," in text else number(text)


@dataclass(frozen=True, kw_only=True)
class Settings(ScoreOptions, RunOptions):
    """The options of `evaluate`, which describes each. The fields keep what the user gave."""

    seeds: int | Collection[int] | None = option(
        None,
        Option(
            "How many seeds to run, counted from 0, or a list of the seeds. By default, 3.",
            "N|A,B,...",
            _parse_seeds,
        ),
    )
    max_seeds: int | None = option(
        None, Option("Add seeds up to this many while a verdict is inconclusive.", "N")
    )
    subgroups: Collection[str] | None = option(
        None,
        Option(
            "The features to search for a subgroup that is harmed.",
            "COLUMN",
            comma_separated,
            repeatable=True,
            changes_scores=False,
        ),
    )
    cache: StrPath | None = option(
        None, Option("A folder that keeps each finished run, so that none runs twice.", "DIR", str)
    )
    cache_depends_on: Collection[StrPath] = option(
        (),
        Option(
            "What else cached runs depend on: a file, a folder, or any text such as a version.",
            "PATH|TEXT",
            list,
            repeatable=True,
        ),
    )
    n_jobs: int | None = option(
        None,
        Option(
            "Worker processes, or -1 for one per core, which is the default. With 1, learners run"
            " in this process, as a debugger needs.",
            "N",
            flag="jobs",
        ),
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        check_n_jobs(self.n_jobs)
        if self.cache is not None and not (self.cache and isinstance(self.cache, str | PathLike)):
            raise InputError(f"cache must be the path of a folder, not {self.cache!r}.")
        if isinstance(self.cache_depends_on, str | PathLike):
            object.__setattr__(self, "cache_depends_on", [self.cache_depends_on])
        # Reading these checks them, and imports a module:attr from the present folder.
        _, metrics, named = self.all_seeds, self.scoring.metrics, self.scoring.segmentations
        needs_probes = "flip_rate" in metrics or "probed" in (named or ())
        if needs_probes and self.probe is False:
            raise InputError("'probed' and 'flip_rate' need probes, so do not turn them off.")
        if named and self.probe is None and not needs_probes and self.limits_on("") is None:
            object.__setattr__(self, "probe", False)  # nothing would show them
        if "roc_auc" in metrics:
            object.__setattr__(self, "keep_probabilities", True)
        if "flip_rate" in metrics:
            object.__setattr__(self, "measure_flips", True)

    @classmethod
    def for_verdict(cls, keywords: Mapping[str, Any]) -> Settings:
        """Make settings for a test, which needs a verdict.

        Args:
            keywords: The options, by name.

        Returns:
            Settings that always judge, and in which a count of seeds is only where to start.
        """
        options = dict(keywords)
        if options.get("limits") is None:
            options["limits"] = {}
        if options.get("max_seeds") is None and not isinstance(options.get("seeds"), Collection):
            options["max_seeds"] = _seed_cap(len(_first_seeds(options.get("seeds"), None)))
        return cls(**options)

    @cached_property
    def first_seeds(self) -> tuple[int, ...]:
        """The seeds that are always run."""
        return _first_seeds(self.seeds, self.max_seeds)

    @cached_property
    def all_seeds(self) -> tuple[int, ...]:
        """The first seeds, and then those that may be added while a verdict is inconclusive."""
        first, most = self.first_seeds, self.max_seeds
        if most is None:
            most = _seed_cap(len(first)) if self.seeds is None else len(first)
        if whole_number("max_seeds", most, 1, MOST_SEEDS) < len(first):
            raise InputError(f"max_seeds must be at least the {len(first)} seeds, not {most}.")
        return (*first, *range(max(first) + 1, max(first) + 1 + most - len(first)))

    @cached_property
    def scoring(self) -> Scoring:
        """The checked metrics, segmentations and limits."""
        from fairstream_eval.harness.settings.scoring import Scoring

        return Scoring(self, by_default=True)

    def score_record(self) -> dict[str, Any]:
        """List the options that decide the value of a score.

        Returns:
            Values that JSON can hold, by name.
        """
        options = declared(RunOptions) | declared(ScoreOptions)
        record = recorded(self, (name for name, one in options.items() if one.changes_scores))
        watch = record["watch"]
        return record | {"watch": sorted(watch) if isinstance(watch, list) else watch}

    def record(self) -> dict[str, Any]:
        """List every option.

        Returns:
            Values that JSON can hold, by name.
        """
        checked = {"seeds": list(self.first_seeds), "max_seeds": len(self.all_seeds)}
        checked |= self.scoring.record()
        return (
            recorded(self, (name for name in declared(Settings) if name not in checked)) | checked
        )

    def limits_on(self, scenario: str) -> Limits | None:
        """Find the user's limits on a scenario.

        Args:
            scenario: Its name.

        Returns:
            The limits, or None if nothing is judged.
        """
        return self.scoring.limits_on(scenario)

    def limits_for(self, scenario: Scenario) -> Limits | None:
        """Find the limits that a verdict uses.

        Args:
            scenario: What is run.

        Returns:
            Those of `limits_on`, with the scenario's own floor unless the user has set one.
        """
        from fairstream_eval.harness.settings.scoring import import_limits

        limits, given = self.limits_on(scenario.name), import_limits(self.limits)
        floors = product(("", scenario.name), ("balanced_accuracy", "accuracy_share"))
        if limits is None or any(floor in given for floor in floors):
            return limits
        return replace(limits, accuracy_share=scenario.accuracy_share)

    def check(self, scenario: Scenario) -> None:
        """Refuse options that do not suit a scenario.

        Args:
            scenario: What is to be run.

        Raises:
            InputError: If an option is out of its range there, or names no column of it.
        """
        super().check(scenario)
        if isinstance(self.window, str):
            raise InputError(f"a scenario has no dates, so window must be rows: {self.window!r}.")
        if self.n_changepoints is not None:
            whole_number("n_changepoints", self.n_changepoints, 0, scenario.n_rows - 1)
        self._watched(scenario)
        self._searched(scenario)

    def _annotated(self, trace: Trace, scenario: Scenario, seed: int) -> Trace:
        """A run's trace, with what the scenario and these settings add to it for scoring."""
        import numpy as np

        from fairstream_eval.scores.limits import Limits
        from fairstream_eval.traces.trace import Factor

        searched, columns, delay = self._searched(scenario), [], 0
        if searched or "feedback" in scenario.declaration:  # Nothing else needs the stream again.
            stream = scenario.generate(seed)
            for name in searched:
                codes, levels = stream.features[name].factorize(sort=True)
                columns.append(Factor(name, codes, tuple(levels), name in scenario.schema.numeric))
            if stream.delays is not None:
                delay = int(np.quantile(stream.delays.clip(0), 0.9))
        limits = (self.limits_on(scenario.name) or Limits()).metrics
        limits = {name: limits[name] for name in _WITH_KNOWN_BEST if name in limits}
        best = [scenario.best_accuracies(*one) for one in (limits or Limits().metrics).items()]
        return replace(
            trace,
            subgroup_columns=tuple(columns),
            label_delay=self.label_delay + delay,
            best_accuracies=tuple(np.min(best, axis=0).tolist()),
        )

    def score(self, trace: Trace, scenario: Scenario, seed: int) -> Scorecard:
        """Score one run.

        Args:
            trace: What the learner did.
            scenario: What it ran on.
            seed: The run's seed.

        Returns:
            Its scores under these settings.
        """
        from fairstream_eval.scores.scoring import WATCHABLE

        replaced: dict[str, Any] = {}
        if not set(names := self._watched(scenario)) <= set(WATCHABLE):
            stream = scenario.generate(seed)
            replaced["watch"] = stream.features.assign(
                group=stream.groups, label=trace.labels, prediction=trace.predictions == 1
            )[names]
        trace = self._annotated(trace, scenario, seed)
        return self.scoring.score(trace, with_judged=bool(self.probe), **replaced)

    def _watched(self, scenario: Scenario) -> list[str]:
        from fairstream_eval.scores.scoring import WATCHABLE

        return _columns("watch", self.watch, scenario, WATCHABLE)

    def _searched(self, scenario: Scenario) -> list[str]:
        return _columns("search", self.subgroups, scenario)


def _columns(purpose: str, given: Any, scenario: Scenario, also: Collection[str] = ()) -> list[str]:
    from fairstream_eval.scores.scoring import choose

    valid = (*also, *scenario.schema.nominal, *scenario.schema.numeric)
    return [] if given is None else choose(f"column to {purpose} in {scenario.name}", given, valid)


def check_n_jobs(n_jobs: int | None) -> int | None:
    """The number of worker processes, if it is valid. None and -1 mean one for each core."""
    name = "the number of jobs (or -1 for every core)"
    return n_jobs if n_jobs in (None, -1) else whole_number(name, n_jobs, 1, 10_000)


def _seed_cap(seeds: int) -> int:
    return min(_TWO_DOUBLINGS * seeds, MOST_SEEDS)


def _first_seeds(seeds: object, max_seeds: object) -> tuple[int, ...]:
    if seeds is None:
        most = DEFAULT_SEEDS if max_seeds is None else whole_number("max_seeds", max_seeds, 1)
        return tuple(range(min(DEFAULT_SEEDS, most)))
    if isinstance(seeds, str) or not isinstance(seeds, Collection):
        return tuple(range(whole_number("seeds", seeds, 1, MOST_SEEDS)))
    whole_number("the number of seeds", len(seeds), 1, MOST_SEEDS)
    listed = tuple(whole_number("each seed", seed, 0) for seed in seeds)
    if len(set(listed)) < len(listed):
        raise InputError("seeds must all differ, because a repeated seed is no new evidence.")
    return listed
