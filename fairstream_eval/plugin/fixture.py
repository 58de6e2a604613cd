"""The `fairstream` fixture and marker, for tests that users write themselves."""

from typing import Any

import pytest

from fairstream_eval.api.evaluation import (
    Learners,
    Scenarios,
    gather_limits,
    load_learners,
    require_passed,
    run,
)
from fairstream_eval.api.result import Result
from fairstream_eval.comparison.recorded import Recorded
from fairstream_eval.errors import InputError
from fairstream_eval.harness.settings import Settings
from fairstream_eval.learners import Learner, load_learner
from fairstream_eval.plugin.items import OUTCOMES
from fairstream_eval.plugin.project import Project, overriding
from fairstream_eval.report import explain
from fairstream_eval.scenario import Scenario, resolve_scenarios


def parametrize(metafunc: pytest.Metafunc) -> None:
    """One test for each scenario of the closest marker that names any."""
    markers = metafunc.definition.iter_markers("fairstream")
    if sources := next((marker.args for marker in markers if marker.args), None):
        try:
            scenarios = resolve_scenarios(sources)
        except InputError as error:
            raise pytest.Collector.CollectError(f"{metafunc.definition.name}: {error}") from None
        ids = [scenario.name for scenario in scenarios]
        metafunc.parametrize("fairstream", scenarios, indirect=True, ids=ids)


class Evaluator:
    """A call's own keywords come first, then the markers', then the project's settings."""

    def __init__(self, request: pytest.FixtureRequest) -> None:
        self.scenario: Scenario | None = getattr(request, "param", None)
        self._item, self._project = request.node, Project(request.config)

    def evaluate(
        self, learners: Learners, scenarios: Scenarios | None = None, **options: object
    ) -> Result:
        """Run and judge learners, as `fairstream_eval.evaluate` does.

        learners: One, a list, or a dict by display name.
        scenarios: By default, the marker's, or else the project's.
        options: Those of `evaluate`, and limits such as `demographic_parity=0.05`.
        """
        return self._run(learners, scenarios, Settings(**self._keywords(options)))

    def assert_fair(
        self, learners: Learners, scenarios: Scenarios | None = None, **options: object
    ) -> Result:
        """Fail unless every verdict is "passed". The project may skip inconclusive ones.

        learners: One, a list, or a dict by display name.
        scenarios: By default, the marker's, or else the project's.
        options: Those of `evaluate`, and limits such as `demographic_parity=0.05`.
        """
        __tracebackhide__ = True
        result = self._run(learners, scenarios, Settings.for_verdict(self._keywords(options)))
        failed = [outcome for outcome in result.outcomes if outcome.status != "passed"]
        if self._project.skips_inconclusive and {one.status for one in failed} == {"inconclusive"}:
            pytest.skip(explain(failed[0]))
        return require_passed(result)

    def _keywords(self, options: dict[str, object]) -> dict[str, Any]:
        keywords = self._project.keywords
        marked = [marker.kwargs for marker in self._item.iter_markers("fairstream")]
        for own in [*reversed(marked), options]:
            keywords = overriding(keywords, gather_limits(own))
        return keywords

    def _run(self, learners: Learners, scenarios: Scenarios | None, settings: Settings) -> Result:
        if scenarios is None:
            scenarios = self.scenario or self._project.scenarios
        chosen = resolve_scenarios(scenarios)
        names = set(settings.scoring.limited_scenarios) - {scenario.name for scenario in chosen}
        self._project.check_scenario_names(names)
        fed = {name: self._fed(one) for name, one in load_learners(learners).items()}
        result = run(fed, chosen, settings)
        self._item.stash.setdefault(OUTCOMES, []).extend(result.outcomes)
        return result

    def _fed(self, learner: Learner | Recorded) -> Learner | Recorded:
        """The project's ways of feeding apply where the learner was loaded without its own."""
        if isinstance(learner, Recorded):
            return learner
        feeding = self._project.feeding([learner.name, learner.source or learner.name])
        own = {name for name in feeding if getattr(learner, name) not in (None, False, "auto")}
        return load_learner(learner, **{k: v for k, v in feeding.items() if k not in own})
