"""The pieces of work that are shared out among processes."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import partial
from itertools import product
from typing import TYPE_CHECKING, Any

from fairstream_eval.harness.cache.entries import RunCache
from fairstream_eval.harness.cache.stored_scores import as_json
from fairstream_eval.harness.results import Run
from fairstream_eval.harness.run import run_learner
from fairstream_eval.learners import LearnerError
from fairstream_eval.traces.trace import Trace

if TYPE_CHECKING:
    from fairstream_eval.harness.plan import Plan


class Job(ABC):
    """Work that runs a learner's code. Equal jobs are run once."""

    plan: "Plan"

    @abstractmethod
    def __call__(self) -> Any:
        """Its result, which may have to be pickled."""

    @abstractmethod
    def died(self, cause: str) -> Any:
        """Its result if the process that ran it is gone."""

    def cache_keys(self) -> list[object]:
        """All that decides its result besides the learner and the scenario, as JSON values.

        It is saved under the first, and a result under any will serve. With none it is not kept.
        """
        return []

    def finish(self, result: Any, cache: RunCache | None) -> Any:
        """What the caller gets. This part runs in the caller's process."""
        return result


@dataclass(frozen=True)
class SeedRun(Job):
    """It gives the run, or else the crash report. A higher effort probes further."""

    plan: "Plan"
    seed: int
    effort: int = 0

    def __call__(self) -> Trace | str:
        plan = self.plan
        try:
            return run_learner(plan.learner, plan.scenario, self.seed, plan.settings, self.effort)
        except LearnerError as error:
            return str(error)

    def cache_keys(self) -> list[object]:
        """A run that has kept more than these metrics need serves as well."""
        options = self.plan.settings.run_record()
        extras = ("keep_probabilities", "measure_flips")
        return [
            [self.seed, self.effort, options | dict(zip(extras, kept, strict=True))]
            for kept in product(*(sorted({options[name], True}) for name in extras))
        ]

    def finish(self, result: Trace | str, cache: RunCache | None) -> Run | str:
        if isinstance(result, str):
            return result
        settings, scoring = self.plan.settings, self.plan.settings.scoring
        score = partial(settings.score, result, self.plan.scenario, self.seed)
        if not cache:
            return Run(self.seed, result, score())
        # Limits add the judged segmentation, whatever their values.
        asked = as_json(scoring.metrics), scoring.segmentations, scoring.limits_on() is None
        card = cache.scores(result, [self.seed, settings.score_record(), asked], score)
        return Run(self.seed, result, card)

    def died(self, cause: str) -> str:
        plan = self.plan
        return f"{plan.learner.name} crashed on {plan.scenario.name}, seed {self.seed}: {cause}"
