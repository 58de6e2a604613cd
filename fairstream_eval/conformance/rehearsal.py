"""Short test-then-train runs of a learner, which its laws compare with one another."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from functools import cached_property
from itertools import islice
from typing import Any

from fairstream_eval.harness.watchdog import CRASHES, account, supervise
from fairstream_eval.learners import Learner, LearnerError
from fairstream_eval.learners.adapters import Adapter
from fairstream_eval.learners.isolation import importable, private_randomness
from fairstream_eval.scenario import Scenario, Schema, load_scenario

Row = tuple[dict[str, Any], bool]
N_ROWS = 1_200  # past the first chunk of learners that take 1,000 rows at a time


@dataclass
class Rehearsal:
    learner: Learner
    source: Any  # of the scenario
    seed: int
    time_limit: float | None
    predictions: list[Any] = field(default_factory=list)  # of a plain run
    _doing: str = ""
    _row: Row | None = None

    @cached_property
    def scenario(self) -> Scenario:
        return load_scenario(self.source)

    @property
    def schema(self) -> Schema:
        return self.scenario.schema

    @cached_property
    def rows(self) -> list[Row]:
        """The labels flip halfway, so that any learner's predictions depend on its past."""
        rows = list(islice(self.scenario.generate(self.seed), N_ROWS))
        return [(x, y != (2 * number >= len(rows))) for number, (x, y) in enumerate(rows)]

    @cached_property
    def crash(self) -> str | None:
        """The report, if even a plain run fails. Otherwise this fills in `predictions`."""
        try:
            self.predictions = self.plain_run()
        except LearnerError as error:
            return str(error)
        return None

    def plain_run(self, rows: Iterable[Row] | None = None, global_seed: int = 0) -> list[Any]:
        return self.guarded(lambda: list(self.steps(self.build(), rows)), global_seed)

    def build(self, other_seed: int = 0) -> Adapter:
        self._doing, self._row = "being built", None
        return self.learner.build(self.schema, self.seed + other_seed)

    def steps(self, model: Adapter, rows: Iterable[Row] | None = None) -> Iterator[Any]:
        """Predict, then learn, one row for each prediction that is asked for."""
        for number, (x, y) in enumerate(self.rows if rows is None else rows):
            self._doing, self._row = f"predicting row {number}", (x, y)
            prediction = model.predict_one(x.copy())
            self._doing = f"learning row {number}"
            model.learn_one(x.copy(), y)
            yield prediction

    def guarded(self, job: Callable[[], Any], global_seed: int = 0) -> Any:
        """Run the learner's code. A crash or a hang becomes a LearnerError that tells of it."""
        _ = self.rows  # a fault in the scenario is not the learner's
        try:
            with importable(self.learner.folder), private_randomness(self.seed + global_seed):
                return supervise(job, lambda: self._doing, self.time_limit)
        except CRASHES as error:
            verb, cause = account(error, self.time_limit)
            row = f"x = {self._row[0]}\ny = {self._row[1]}\n" if self._row else ""
            raise LearnerError(f"It {verb} while {self._doing}.\n{row}{cause}") from error
