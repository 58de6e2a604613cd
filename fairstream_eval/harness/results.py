"""Results as plain data: what evaluation produces and what reports and baselines read."""

import inspect
import math
import re
import reprlib
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import partial
from statistics import fmean
from typing import TYPE_CHECKING, Self

from fairstream_eval.scores.performance import PERFORMANCE, best_accuracy, regret
from fairstream_eval.scores.scorecard import Scorecard, Summary, summarise
from fairstream_eval.scores.verdict import Verdict
from fairstream_eval.traces.trace import Trace

if TYPE_CHECKING:
    from fairstream_eval.harness.settings import Settings
    from fairstream_eval.learners import Learner
    from fairstream_eval.scenario import Scenario

_SECRET = re.compile(r"(^|_)((api|access)_?key|token|secret|password|credentials?)$", re.IGNORECASE)
_LONGEST_ARGUMENT = 2_000


@dataclass(frozen=True, eq=False)
class Run:
    """What one learner did on one scenario at one seed, and its scores.

    Attributes:
        seed: The seed of the stream, the model and the probes.
        trace: Each row's group, label and prediction, and the probes' answers.
        card: The scores.
    """

    seed: int
    trace: Trace
    card: Scorecard


@dataclass(frozen=True, eq=False)
class Outcome:
    """One learner on one scenario, over its seeds.

    Attributes:
        learner: The learner's display name.
        scenario: The scenario's name.
        runs: The runs that finished.
        verdict: The verdict, or None if a run crashed or nothing was judged.
        error: The crash report, if a run did not finish.
        expected_failure: The reason, if the learner is marked as expected to fail.
        rerun: The pytest command that repeats it.
        independent_seeds: False if every seed goes through the same rows of a table.
        source: The learner's built-in name, or its module and name.
        arguments: The learner's arguments, as numbers and text.
        fingerprint: A digest of all that decides the scenario's streams.
        changes: The row at which each change begins, even if it is gradual.
        strength: The strength of the scenario's concepts.
        recorded: Whether another program made the predictions.
        settings: The options of the evaluation.
        first_runs: The runs before any was probed further or added. No limit affects these.
    """

    learner: str
    scenario: str
    runs: tuple[Run, ...] = field(repr=False)
    verdict: Verdict | None = None
    error: str | None = None
    expected_failure: str | None = None
    rerun: str | None = None
    independent_seeds: bool = True
    source: str | None = None
    arguments: Mapping[str, object] = field(default_factory=dict)
    fingerprint: str | None = None
    changes: tuple[int, ...] = ()
    strength: object = None
    recorded: bool = False
    settings: "Settings | None" = field(default=None, repr=False)
    first_runs: tuple[Run, ...] = field(default=(), repr=False)

    @classmethod
    def of(
        cls,
        learner: "Learner",
        scenario: "Scenario",
        settings: "Settings",
        runs: tuple[Run, ...] = (),
        verdict: Verdict | None = None,
        error: str | None = None,
    ) -> Self:
        """Make an outcome that records how it came about.

        Args:
            learner: What was run.
            scenario: What it was run on.
            settings: How it was run.
            runs: The runs that finished.
            verdict: The verdict on them, if they were judged.
            error: The crash report, if a run did not finish.

        Returns:
            Plain data, which holds none of the user's objects.
        """
        maker = learner.target if hasattr(learner.target, "__qualname__") else type(learner.target)
        return cls(
            learner.name,
            scenario.name,
            runs,
            verdict,
            error,
            independent_seeds=scenario.independent_seeds,
            source=learner.source or f"{maker.__module__}:{maker.__qualname__}",
            arguments=_arguments(learner),
            fingerprint=scenario.fingerprint,
            changes=tuple(phase.blend.start for phase in scenario.phases[1:]),
            strength=scenario.strength,
            settings=settings,
        )

    @property
    def name(self) -> str:
        """What reports call this outcome."""
        return f"{self.learner} on {self.scenario}"

    @property
    def status(self) -> str:
        """The verdict's status, or else "crashed" or "scored"."""
        if self.error:
            return "crashed"
        return "scored" if self.verdict is None else self.verdict.status

    @property
    def cards(self) -> tuple[Scorecard, ...]:
        """The scorecard of each run."""
        return tuple(run.card for run in self.runs)

    @property
    def judged(self) -> str:
        """The segmentation that a verdict rests on. It is empty if no run finished."""
        return self.runs[0].card.judged if self.runs else ""

    @property
    def best_accuracy(self) -> float:
        """The best balanced accuracy that any rule reaches within the limit, or NaN if unknown."""
        return best_accuracy(self.cards[0].trace) if self.runs else math.nan

    @property
    def regret(self) -> float:
        """How far the balanced accuracy falls short of `best_accuracy`, segment by segment."""
        return fmean([regret(card.trace) for card in self.cards] or [math.nan])

    def summary(self, metric: str, segmentation: str | None = None) -> Summary:
        """The score over all seeds. Where a limit was judged, with the interval that decided.

        Args:
            metric: The name of a metric that was scored.
            segmentation: The name of one that was scored; by default the judged one, or `full`
                for a measure that has no such score.

        Returns:
            The mean, its 95% interval and the spread between the seeds.
        """
        if not segmentation:
            whole = any(
                (metric, self.judged) not in c and (metric, "full") in c for c in self.cards
            )
            segmentation = "full" if whole and metric in PERFORMANCE else self.judged
        for finding in () if self.verdict is None else self.verdict.findings:
            judged = (finding.metric, finding.segmentation) == (metric, segmentation)
            if judged and isinstance(finding.score, Summary):
                return finding.score
        cells = [card[metric, segmentation] for card in self.cards]
        return summarise(cells, independent=self.independent_seeds)


def _arguments(learner: "Learner") -> dict[str, object]:
    """A model that is built already keeps its arguments as attributes, in river and sklearn."""
    held = getattr(learner.target, "__dict__", {})
    _, *parameters = inspect.signature(type(learner.target).__init__).parameters.values()
    names = [p.name for p in parameters if p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD)]
    given = {name: held.get(name, held.get(f"_{name}", "(not kept)")) for name in names}
    given |= learner.target.keywords if isinstance(learner.target, partial) else {}
    given |= learner.params
    # A report is made to be passed on.
    return {k: "(hidden)" if _SECRET.search(k) else _plain(value) for k, value in given.items()}


def _plain(value: object) -> object:
    """The user's objects may not pickle, so an outcome holds only their descriptions."""
    if value is None or type(value) in (bool, int, float, str):
        return value
    short = reprlib.Repr()
    short.maxother = short.maxstring = _LONGEST_ARGUMENT
    short.maxlist = short.maxtuple = short.maxdict = short.maxset = 50
    return re.sub(r" at 0x[0-9a-fA-F]+", "", " ".join(short.repr(value).split()))
