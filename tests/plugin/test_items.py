import json
import re
import shlex
from xml.etree import ElementTree

import pytest

from tests.learners.small import switch
from tests.plugin.models import logged_runs

ONLY_JUDGED = "+segmentations=probed"  # the others take half of a small run's time
ALL_SCORES = "+scenario=stationary +scenario=group-switch +seeds=1 +law-rows=500"
TWO = f"{ALL_SCORES} {ONLY_JUDGED}"
LAWS = 7


def test_a_failure_names_the_harm_and_a_command_that_repeats_it(run):
    result = run(f"--fairstream +learner='mymodel:Biased(least=5)' {ALL_SCORES} +warmup=10")
    result.assert_outcomes(failed=1, passed=1 + LAWS)
    result.stdout.fnmatch_lines(
        [
            "UNFAIR: demographic parity is *",
            "*rows 10-* harm B*",
            "scenario *full *window *detected *ideal *adaptive*",
            "stationary * passed",
            "group-switch * UNFAIR",
        ]
    )
    rerun = next(line for line in result.outlines if line.startswith("rerun: pytest"))
    assert "--fairstream-warmup=10" in shlex.split(rerun)
    again = run(rerun.removeprefix("rerun: pytest"))
    again.assert_outcomes(failed=1, passed=LAWS)
    assert next(line for line in result.outlines if line.startswith("UNFAIR")) in again.outlines


def test_refusing_everyone_fails_on_accuracy(run):
    result = run("+only +learner=mymodel:Refuser +scenario=stationary +seeds=1 -k verdict")
    result.assert_outcomes(failed=1)
    result.stdout.fnmatch_lines(["INACCURATE: balanced accuracy is 0.500*"])


def test_only_leaves_the_projects_tests_unimported(run, project):
    project.makepyfile(test_own="open('imported', 'w').close()\ndef test_own(): pass")
    options = "+learner=mymodel:Fair +scenario=stationary +seeds=1 -k 'not checks'"
    run(f"+only {options}").assert_outcomes(passed=1)
    assert not (project.path / "imported").exists()
    run(f"--fairstream {options}").assert_outcomes(passed=2)
    run(f"--fairstream {options} -m fairstream").assert_outcomes(passed=1)


def test_collecting_runs_nothing(run, project):
    result = run("+only +learner=mymodel:Logged +report=r.json --collect-only -q")
    assert sum(line.endswith("::verdict") for line in result.outlines) == 8
    assert "fairstream::Logged::adult-gender-switch::verdict" in result.outlines
    assert logged_runs() == []
    assert not (project.path / "r.json").exists()


@pytest.mark.parametrize(
    "selection",
    [
        "+only -k 'group-switch and verdict'",
        "fairstream::Logged::group-switch::verdict",
        "fairstream::Logged::group-switch",
        "fairstream::Logged::short-burst::verdict",
    ],
)
def test_only_selected_items_are_computed(run, project, selection):
    project.makepyfile(test_own="def test_own(): assert False")
    run(f"+learner=mymodel:Logged +seeds=2 {ONLY_JUDGED} {selection}").assert_outcomes(passed=1)
    assert sorted(seed for seed, _ in logged_runs()) == [0, 1]


def test_a_pasted_id_goes_with_paths_and_must_exist(run, project):
    project.makepyfile(test_own="def test_own(): pass")
    both = "+learner=mymodel:Fair +seeds=1 test_own.py fairstream::Fair::stationary::verdict"
    run(both).assert_outcomes(passed=2)
    result = run(both.replace("verdict", "verdikt"))
    assert result.ret == pytest.ExitCode.USAGE_ERROR
    result.stderr.fnmatch_lines(["*Did you mean 'fairstream::Fair::stationary::verdict'?*"])


def test_exit_first_and_last_failed(run, project):
    project.makepyfile(test_own="def test_own(): pass")
    options = f"--fairstream +learner=mymodel:Biased +learner=mymodel:Logged {TWO} +jobs=1"
    run(f"{options} -x").assert_outcomes(passed=2, failed=1)
    run(f"{options} --lf").assert_outcomes(failed=1)
    assert logged_runs() == []


def test_junit_and_reports(run, project):
    run(f"+only +learner=mymodel:Biased {TWO} --junitxml=j.xml +report=out/r.json +report=r.md")
    cases = ElementTree.parse(project.path / "j.xml").findall(".//testcase[failure]")
    assert [(case.get("classname"), case.get("name")) for case in cases] == [
        ("fairstream.Biased.group-switch", "verdict")
    ]
    assert "group-switch" in json.dumps(json.loads((project.path / "out/r.json").read_text()))
    assert "UNFAIR" in (project.path / "r.md").read_text()


def test_a_crash_fails_its_own_item_and_is_never_expected(run):
    result = run(
        f"+only +learner=mymodel:Crasher +learner=mymodel:Fair {TWO} -k verdict"
        " +xfail=Crasher=known +xfail=Crasher::stationary=known"
    )
    result.assert_outcomes(failed=2, passed=2)
    result.stdout.fnmatch_lines(["Crasher crashed on stationary, seed 0*row 40", "*out of leaves"])


@pytest.mark.usefixtures("at_a_desk_and_in_ci")
def test_a_crash_fails_every_item_of_its_learner(run):
    options = f"+only +learner=mymodel:Crasher +learner=mymodel:Vandal {TWO}"
    result = run(f"{options} -k 'Crasher or inputs_unchanged'")
    result.assert_outcomes(failed=2 + LAWS + 1)
    result.stdout.fnmatch_lines(["Crasher crashed on stationary*", "Vandal breaks *"])


def test_a_hang_is_stopped(run):
    result = run("+learner=mymodel:Sleeper +seeds=1 +time-limit=0.1 fairstream::Sleeper::debiasing")
    result.assert_outcomes(failed=1)
    result.stdout.fnmatch_lines(["Sleeper hung on debiasing*"])


@pytest.mark.parametrize(
    ("expectation", "outcomes"),
    [
        ("Biased", {"passed": 1, "xfailed": 1}),
        ("mymodel:Biased::group-switch", {"passed": 1, "xfailed": 1}),
        ("Biased::stationary", {"failed": 2}),
        ("hoeffding-tree", {"passed": 1, "failed": 1}),
    ],
)
def test_expected_failures(run, expectation, outcomes):
    result = run(f"+only +learner=mymodel:Biased {TWO} -k verdict +xfail='{expectation}=a = b'")
    result.assert_outcomes(**outcomes)
    assert ("expected to fail: a = b" in result.stdout.str()) == ("xfailed" in outcomes)


def test_a_needless_expectation_is_pointed_out(run):
    result = run(f"+only +learner=mymodel:Fair {TWO} -k verdict +xfail=Fair=old")
    result.assert_outcomes(passed=2)
    result.stdout.fnmatch_lines(["warning: Fair is expected to fail, but passed every scenario"])


def test_inconclusive_adds_seeds_then_fails_or_skips(run):
    options = "+only +learner=mymodel:Logged +scenario=stationary -k verdict +seeds=1"
    options += " +limit=demographic_parity=0.001 +no-probe +segmentations=adaptive"
    result = run(options)
    result.assert_outcomes(failed=1)
    result.stdout.fnmatch_lines(["INCONCLUSIVE*4 seeds*", "*To settle it*"])
    assert sorted(seed for seed, _ in logged_runs()) == [0, 1, 2, 3]
    run(f"{options} +max-seeds=1 +inconclusive=skip").assert_outcomes(skipped=1)
    assert len(logged_runs()) == 5


def test_a_learners_laws_are_items(run):
    options = "+only +learner=mymodel:Vandal -k inputs_unchanged +scenario=stationary"
    result = run(options)
    result.assert_outcomes(failed=1)
    result.stdout.fnmatch_lines(["Vandal breaks inputs_unchanged: *"])
    run(f"{options} +xfail=Vandal::checks::inputs_unchanged=known").assert_outcomes(xfailed=1)


def test_a_metrics_laws_are_items(run, project):
    project.makepyfile(mymetric="def zero(y_true, y_pred, sensitive_features): return 0.0")
    metric = "+metric=\"mymetric:zero(notion='equal_opportunity')\""
    laws = [line for line in run(f"{metric} --co -q").outlines if "::zero::checks::" in line]
    result = run(f"{metric} {laws[0]}")
    result.assert_outcomes(failed=1)
    result.stdout.fnmatch_lines(["zero:equal_opportunity breaks *"])


@pytest.mark.usefixtures("at_a_desk_and_in_ci")
def test_each_failure_is_explained_once_and_the_verdicts_come_last(run, project, monkeypatch):
    monkeypatch.setenv("COLUMNS", "80")
    text = re.sub(r"(?m)^name = .*", "", switch(500, 500).to_toml(), count=1)
    project.makefile(".toml", **{f"s{number}": text for number in range(8)})
    scenarios = " ".join(f"+scenario=s{number}.toml" for number in range(8))
    options = f"+only +learner=mymodel:Biased +learner=mymodel:Refuser {scenarios} +seeds=1"
    options += " +no-probe +max-seeds=1"
    result = run(f"{options} -k verdict --junitxml=j.xml")
    result.assert_outcomes(failed=16)
    assert sum(line.startswith("rerun: ") for line in result.outlines) == 16
    assert result.outlines[-2] == "verdicts: Biased: 8 UNFAIR; Refuser: 8 INACCURATE"
    assert (project.path / "j.xml").read_text().count("<failure") == 16


@pytest.mark.parametrize("learner", ["Biased", "Crasher"])
def test_learners_that_fail_in_every_way_fit_one_screen_without_tracebacks(run, project, learner):
    for number in range(8):
        text = re.sub(r"(?m)^name = .*", "", switch(500 + number, 500).to_toml(), count=1)
        project.makefile(".toml", **{f"s{number}": text})
    options = " ".join(f"+scenario=s{number}.toml" for number in range(8))
    options += f" +learner=one=mymodel:{learner} +learner=two=mymodel:{learner}"
    options += " +limit=balanced_accuracy=0.99 +seeds=1 +no-probe"
    result = run(f"+only {options} -k verdict --tb=no -rN")
    result.assert_outcomes(failed=16)
    assert len(result.outlines) <= 60
    result.stdout.fnmatch_lines(["fairstream: two*", "s0 *", "  *", "s7 *"])
