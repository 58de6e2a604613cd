"""The `fairstream` fixture and marker, for tests that users write themselves."""

from collections.abc import Collection
from itertools import groupby
from typing import Any

import pytest

from fairstream_eval import api
from fairstream_eval.errors import InputError
from fairstream_eval.harness.results import Outcome
from fairstream_eval.harness.settings import Settings as Checked
from fairstream_eval.plugin.items import OUTCOMES, skip
from fairstream_eval.plugin.options import Options
from fairstream_eval.plugin.settings import Settings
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

    def __init__(self, request: pytest.FixtureRequest, keys: Collection[str]) -> None:
        self._item = request.node
        self.scenario: Scenario | None = getattr(request, "param", None)
        self._settings = Settings(Options(request.config, keys))
        self._marked: dict[str, Any] = {}
        for marker in reversed(list(self._item.iter_markers("fairstream"))):
            self._marked |= marker.kwargs

    def evaluate(self, learners: Any, scenarios: Any = None, **options: Any) -> api.Result:
        """As `fairstream_eval.evaluate`. Limits may also be keywords."""
        return self._evaluate(learners, scenarios, options, asserting=False)

    def assert_fair(self, learners: Any, scenarios: Any = None, **options: Any) -> api.Result:
        """As `fairstream_eval.assert_fair`, but an inconclusive verdict may be set to skip."""
        __tracebackhide__ = True
        result = self._evaluate(learners, scenarios, options, asserting=True)
        failed = [outcome for outcome in result.outcomes if outcome.status != "passed"]
        if self._settings.skip_inconclusive and {one.status for one in failed} == {"inconclusive"}:
            skip(failed[0])
        return api.require_passed(result)

    def _evaluate(
        self, learners: Any, scenarios: Any, options: dict[str, Any], asserting: bool
    ) -> api.Result:
        settings = self._settings
        outcomes: list[Outcome] = []
        if scenarios is None:
            scenarios = self.scenario or settings.scenarios
        configured, options = settings.keywords, self._marked | options
        if "seeds" in options:  # the project's cap was chosen for the project's seeds
            configured.pop("max_seeds", None)
        own = api.gather_limits(configured | options)
        make = Checked.for_verdict if asserting else Checked
        if not (chosen := resolve_scenarios(scenarios)):
            raise InputError("name at least one scenario.")
        for limits, group in groupby(chosen, lambda scenario: settings.limits(scenario.name)):
            limits = limits | own["limits"]
            keywords: dict[str, Any] = own | {"limits": limits if limits or asserting else None}
            outcomes += api.run(learners, list(group), make(**keywords)).outcomes
        self._item.stash.setdefault(OUTCOMES, []).extend(outcomes)
        return api.Result(tuple(outcomes))
