import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fairstream_eval.conformance import strategies
from fairstream_eval.conformance.definition import RATES, Convention
from fairstream_eval.scenario import load_scenario, parse_scenario
from fairstream_eval.traces.trace import check_changepoints

few = settings(max_examples=15)


@few
@given(strategies.logs(min_groups=3, max_groups=3, min_segments=2, max_segments=2, min_count=1))
def test_logs_keep_their_bounds(log):
    assert set(log.sensitive_features) == {"a", "b", "c"}
    assert len(log.changepoints) == 1
    assert len(log.y_true) == len(log.y_pred) == len(log) == log.counts().sum()


@few
@given(st.integers(1, 30), st.data())
def test_segmentations_are_valid_change_points(n_rows, data):
    rows = data.draw(strategies.segmentations(n_rows, max_segments=3))
    assert list(check_changepoints(rows, n_rows)) == rows[:2]


@few
@given(strategies.cancelling_streams(), strategies.composition_shifts())
def test_a_gap_is_only_in_the_halves_or_only_in_the_whole(cancelling, shifting):
    for convention in map(Convention, RATES.keys() - {"predictive_parity"}):
        assert convention.value(cancelling) > 0 == convention.value(cancelling.unsegmented())
        assert convention.value(shifting) == 0 < convention.value(shifting.unsegmented())


@few
@given(strategies.scenarios(phase_rows=100) | strategies.scenarios("three-groups", phase_rows=100))
def test_scenarios_generate(scenario):
    stream = scenario.generate(0)
    assert 50 <= len(stream) <= 400
    assert 1 <= len(stream.changepoints) <= 3


@pytest.mark.parametrize(
    "groups",
    [{"sensitive": "training", "protected": {"below": 4}}, {"sensitive": ["group", "region"]}],
)
def test_groups_that_are_no_column_drift_too(groups):
    kept = {k: v for k, v in load_scenario("stationary").declaration.items() if k != "protected"}
    base = parse_scenario(kept | groups)
    drawn = []
    few(given(strategies.scenarios(base, phase_rows=100))(lambda one: drawn.append(one)))()
    assert {scenario.schema.groups for scenario in drawn} == {base.schema.groups}
    changes = "".join(scenario.to_toml() for scenario in drawn)
    assert "rescale" in changes
    assert "where" in changes
