"""How a scenario's traces are scored, checked before any learner runs."""

from collections.abc import Sequence
from dataclasses import dataclass

from fairstream_eval.errors import whole_number
from fairstream_eval.scenario import Scenario
from fairstream_eval.scores.scorecard import Scorecard
from fairstream_eval.scores.scoring import (
    DEFAULT_WINDOW,
    METRICS,
    SEGMENTATIONS,
    WATCHABLE,
    choose,
    score_trace,
)
from fairstream_eval.scores.segmentation.windows import window_step
from fairstream_eval.traces.trace import Trace


@dataclass(frozen=True)
class ScoreOptions:
    """The options of `score_trace`. Here `watch` may also name a scenario's features."""

    metrics: Sequence[str] | None = None
    segmentations: Sequence[str] | None = None
    window: int = DEFAULT_WINDOW
    overlap: float = 0
    watch: Sequence[str] | None = None
    n_changepoints: int | None = None

    def check(self, scenario: Scenario) -> None:
        choose("metric", self.metrics, METRICS)
        choose("segmentation", self.segmentations, SEGMENTATIONS)
        window_step(self.window, self.overlap)
        if self.n_changepoints is not None:
            whole_number("n_changepoints", self.n_changepoints, 0, scenario.n_rows - 1)
        if self.watch is not None:
            self._watched(scenario)

    def score(self, trace: Trace, scenario: Scenario, seed: int) -> Scorecard:
        options = vars(self)
        if self.watch is not None and not set(names := self._watched(scenario)) <= set(WATCHABLE):
            stream = scenario.generate(seed)
            table = stream.features.assign(
                group=stream.groups, label=trace.labels, prediction=trace.predictions == 1
            )
            options = options | {"watch": table[names]}
        return score_trace(trace, **options)

    def _watched(self, scenario: Scenario) -> list[str]:
        columns = (*WATCHABLE, *scenario.schema.nominal, *scenario.schema.numeric)
        return choose(f"column to watch in {scenario.name}", self.watch, columns)
