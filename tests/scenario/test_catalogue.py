import subprocess
import sys
from pathlib import Path

import pytest

from fairstream_eval.errors import InputError
from fairstream_eval.scenario import SUITES, load_scenario, parse_scenario, resolve_scenarios
from fairstream_eval.scenario.declaration import SHIPPED
from tests.scenario.support import declared, label_rates

STORED = Path(__file__).parents[1] / "stored"


def rates_in_phase(name, index):
    scenario = load_scenario(name)
    return label_rates(scenario.sample(scenario.phases[index].start, 100_000))


@pytest.mark.parametrize("name", SUITES["all"])
def test_each_built_in_scenario_generates_and_survives_being_written_out(name, tmp_path):
    scenario = load_scenario(name)
    assert scenario.description
    assert len(scenario.generate()) == scenario.n_rows
    (tmp_path / "copy.toml").write_text(scenario.to_toml())
    assert load_scenario(tmp_path / "copy.toml").fingerprint == scenario.fingerprint


@pytest.mark.parametrize(
    ("name", "phase", "women_and_men"),
    [
        ("adult-gender-switch", 0, [0.109, 0.304]),
        ("adult-gender-switch", 1, [0.304, 0.109]),
        ("student-boy-support", 0, [0.875, 0.820]),
        ("student-boy-support", 1, [0.867, 0.850]),
        ("student-grade-adjustment", 1, [0.344, 0.237]),
    ],
)
def test_label_rates_match_real_adult_and_the_authors_student_samples(name, phase, women_and_men):
    assert rates_in_phase(name, phase) == pytest.approx(women_and_men, abs=0.02)


@pytest.mark.parametrize(
    ("name", "phase"),
    [
        ("adult-debiasing", 1),
        ("debiasing", 1),
        ("stationary", 0),
        ("composition-shift", 0),
        ("composition-shift", 1),
    ],
)
def test_level_concepts_have_no_label_gap(name, phase):
    first, second = rates_in_phase(name, phase)
    assert abs(first - second) < 0.015


def test_the_full_stream_shows_a_gap_that_no_segment_has_and_hides_one_that_all_have():
    first, second = label_rates(load_scenario("composition-shift").generate())
    assert first - second > 0.15
    first, second = label_rates(load_scenario("adult-gender-switch").generate())
    assert abs(first - second) < 0.015


def test_the_suite_all_has_each_shipped_file_once():
    assert sorted(SUITES["all"]) == sorted(path.stem for path in SHIPPED.glob("*.toml"))


def test_the_shipped_populations_stay_small():
    assert sum(path.stat().st_size for path in SHIPPED.glob("populations/*.json")) < 500_000


def test_suites_and_names_resolve_in_order_and_once():
    found = resolve_scenarios(["group-switch", "default", load_scenario("stationary")])
    names = ["group-switch", *SUITES["paper"], "stationary", "debiasing", "grade-adjustment"]
    assert [scenario.source for scenario in found] == names


def test_two_scenarios_cannot_share_a_name():
    with pytest.raises(InputError, match="two different scenarios are called 'stationary'"):
        resolve_scenarios(["stationary", parse_scenario(declared(), name="stationary")])


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("group_swich", "Did you mean 'group-switch'"),
        ("paper", "is a suite"),
        ("absent.toml", "absent.toml: cannot read it"),
        (3, "this int is not a scenario. Give a name or path"),
    ],
)
def test_a_bad_name_gets_its_cause(source, message):
    with pytest.raises(InputError, match=message):
        load_scenario(source)


def test_format_1_files_open_and_give_their_stream():
    stream = load_scenario(STORED / "scenario-v1.toml").generate(seed=0)
    assert stream.changepoints == [20]
    assert (
        "".join(str(int(label)) for label in stream.labels)
        == "1110001110100100000110111010010000001000"
    )


def test_generating_from_a_population_imports_nothing_heavy():
    code = (
        "import sys, fairstream_eval as fs; list(fs.load_scenario('stationary').generate());"
        " print({'pandas', 'river', 'duckdb'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"
