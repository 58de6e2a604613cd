import os
from pathlib import Path

import pytest

from fairstream_eval.errors import InputError
from fairstream_eval.harness.settings import Settings
from fairstream_eval.plugin.options import OPTIONS, flag
from fairstream_eval.plugin.project import Project, overriding
from fairstream_eval.plugin.suite import NamedSource, Suite
from tests.learners.small import switch
from tests.plugin.models import logged_runs

FAIR = "+learner=mymodel:Fair +scenario=stationary"


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--fairstream", "--fairstream-learner=mymodel:FairTree"),
        ("+only", "--fairstream-learner=mymodel:FairTree"),
        ("+learner=mymodel:Fiar", "Did you mean 'Fair'?"),
        ("+learner='mymodel:Biased(lest=3)'", "Did you mean 'least'?"),
        ("+learner='mymodel:Biased(least=three)'", "text in quotes"),
        ("+learner=mymodel:Biased +learner='mymodel:Biased(least=3)'", "NAME=module:attr"),
        ("+learner=mymodel:Fair +scenario=stationry", "Did you mean 'stationary'?"),
        (f"{FAIR} +seeds=0", "seeds must be a whole number"),
        (f"{FAIR} +jobs=0", "number of jobs"),
        (f"{FAIR} +limit=10%", "equal_opportunity=0.1"),
        (f"{FAIR} +seeds=2 +max-seeds=1", "max_seeds must be at least the 2 seeds"),
        (f"{FAIR} +metric=kappa", "write --fairstream-metrics=kappa"),
        (f"{FAIR} +metrics=mymodel:Fair", "is no Metric"),
        (f"{FAIR} +hide-sensitive-from=Fairr", "Did you mean 'Fair'?"),
        (f"{FAIR} +window=month", "a scenario has no dates"),
        (f"{FAIR} -o fairstream_limits=equal_fpr=0.1", "Did you mean 'fairstream_limit'?"),
        (f"{FAIR} +limit=parity=0.1", "unknown metric 'parity'"),
        (f"{FAIR} +limit=demographic_parity=5", "a fraction such as 0.1"),
        (f"{FAIR} +limit=stationry::equal_fpr=0.1", "Did you mean 'stationary'?"),
        (f"{FAIR} +xfail=Fair", "LEARNER=REASON"),
        (f"{FAIR} +xfail=Fairr=why", "Did you mean 'Fair'?"),
        (f"{FAIR} +xfail=Fair::checks::same_sed=why", "Did you mean 'same_seed'?"),
        (f"{FAIR} +encoding=Fairr=raw", "Did you mean 'Fair'?"),
        (f"{FAIR} +chunk-size=many", "chunk_size must be a whole number"),
        (f"{FAIR} +inconclusive=pass", "Choose from 'fail', 'skip'"),
        (f"{FAIR} +warmup=99999", "warmup on stationary"),
        (f"{FAIR} +watch=trainig", "Did you mean 'training'?"),
        (f"{FAIR} +report=r.pdf", "must end in"),
        (f"{FAIR} +update", "--fairstream-baseline=PATH"),
        (f"{FAIR} +baseline=b.json +baseline-tolerance=-1", "tolerance"),
        (f"{FAIR} +baseline=b.json +baseline-tolerance=1%", "tolerance"),
        (f"{FAIR} -o fairstream_seeds=many", "seeds must be a whole number"),
        (f"{FAIR} -c misspelt.ini", "Did you mean 'fairstream_limit'?"),
        ("+metric='mymodel:logged_runs(sined=True)'", "Did you mean 'signed'?"),
        ("+metric=mymodel:logged_runs +xfail=logged_runs=why", "::checks::LAW=REASON"),
        ("-o fairstream=x", "flat keys"),
    ],
)
def test_a_bad_setting_is_a_usage_error(run, project, options, message):
    project.makefile(".ini", misspelt="[pytest]\nfairstream_limits = equal_fpr=0.1")
    result = run(options)
    assert result.ret == pytest.ExitCode.USAGE_ERROR
    assert message in result.stderr.str()


@pytest.mark.parametrize(
    ("line", "name", "source", "arguments"),
    [
        ("fabboo", "fabboo", "fabboo", {}),
        ("fabboo(mode='a:b')", "fabboo", "fabboo", {"mode": "a:b"}),
        ("deep tree = a.b:C(x=[1], y='=')", "deep tree", "a.b:C", {"x": [1], "y": "="}),
        (r"C:\a (1)\b.py:C", "C", r"C:\a (1)\b.py:C", {}),
        ("m:C(f='a:b(c)')", "C", "m:C", {"f": "a:b(c)"}),
    ],
)
def test_a_learners_line(line, name, source, arguments):
    parsed = NamedSource.parse(line, Path())
    assert (parsed.name, parsed.source, parsed.arguments) == (name, source, arguments)


def test_configuration_from_a_subfolder_and_the_command_line_over_it(run, project, monkeypatch):
    (project.path / "short.toml").write_text(switch(2_000, 2_000).to_toml())
    project.makepyprojecttoml(
        """
        [tool.pytest.ini_options]
        fairstream_learner = ["strict = mymodel:Biased(least=7)", "mymodel:Refuser"]
        fairstream_scenario = ["short.toml", "group-switch"]
        fairstream_seeds = 1
        fairstream_limit = ["group-switch::demographic_parity = 0.9", "balanced_accuracy = 0"]
        fairstream_encoding = ["Refuser = numbers"]
        fairstream_label_delay = 5
        fairstream_metrics = ["demographic_parity"]
        fairstream_report = "r.csv"
        """
    )
    monkeypatch.chdir(project.mkdir("sub"))
    run("").assert_outcomes()
    result = run("--fairstream -k verdict")
    result.assert_outcomes(passed=3, failed=1)
    result.stdout.fnmatch_lines(
        ["rerun: * --fairstream-learner=strict --fairstream-scenario=../short.toml"]
    )
    result.stdout.fnmatch_lines(["note: each label arrived 5 rows late*", "note:*numbers*"])
    assert (project.path / "r.csv").exists()
    run("+learner=strict +scenario=../short.toml -k verdict").assert_outcomes(failed=1)
    run("+learner=strict -k verdict +limit=demographic_parity=0.9").assert_outcomes(passed=2)


def test_a_scenarios_limit_adds_to_the_default(run):
    options = "+learner=mymodel:Biased +scenario=group-switch +seeds=1 -k verdict"
    run(f"{options} +limit=group-switch::equal_fpr=0.9").assert_outcomes(failed=1)
    run(f"{options} +limit=equal_fpr=0.9").assert_outcomes(passed=1)


def test_hiding_the_group_and_placeholders(run, project):
    project.makepyfile(
        peeking="""
        from mymodel import Fair
        class Peeker(Fair):
            def __init__(self, column): self.column = column
            def learn_one(self, x, y): x[self.column]
        """
    )
    options = "+learner=\"peeking:Peeker(column='{sensitive}')\" +scenario=stationary +seeds=1"
    run(f"{options} -k verdict").assert_outcomes(passed=1)
    run(f"{options} -k verdict +hide-sensitive").assert_outcomes(failed=1)
    blind = options.replace("+learner=", "+learner=blind=") + " +hide-sensitive-from=blind"
    result = run(f"{options} {blind} -k verdict")
    result.assert_outcomes(passed=1, failed=1)
    result.stdout.fnmatch_lines(["FAILED fairstream::blind::*"])


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ("", {"probe": None, "seeds": [0, 1, 2], "max_seeds": 12}),
        ("+probe +window=500 +overlap=250", {"probe": True, "window": 500, "overlap": 250}),
        ("+no-probe -o fairstream_probe=true", {"probe": False}),
        ("-o fairstream_probe=false +overlap=0.5", {"probe": False, "overlap": 0.5}),
        ("+cache= -o fairstream_cache=runs", {"cache": None}),
        ("+seeds=100,7", {"seeds": [100, 7], "max_seeds": 2}),
        ("+seeds=5 -o fairstream_max_seeds=4", {"max_seeds": 5}),
        ("+metrics=accuracy +limit=equal_fpr=0.2", {"metrics": ["accuracy", "equal_fpr"]}),
    ],
)
def test_flags_become_settings(project, options, expected):
    record = settings_of(project, *options.replace("+", "--fairstream-").split()).record()
    assert {name: record[name] for name in expected} == expected


def settings_of(project, *arguments):
    return Settings.for_verdict(Project(project.parseconfig(*arguments)).keywords)


@pytest.mark.parametrize("table", ["tool.pytest.ini_options", "tool.pytest"])
@pytest.mark.parametrize(("seeds", "expected"), [("2", (0, 1)), ("[5]", (5,)), ("[5, 9]", (5, 9))])
def test_toml_takes_a_count_or_a_list_of_seeds(project, table, seeds, expected):
    if table == "tool.pytest" and pytest.version_tuple < (9,):
        pytest.skip("this table is new in pytest 9")
    project.makepyprojecttoml(f"[{table}]\nfairstream_seeds = {seeds}\nfairstream_probe = false")
    settings = settings_of(project)
    assert (settings.first_seeds, settings.probe) == (expected, False)


@pytest.mark.parametrize(
    ("file", "text"),
    [
        ("pytest.ini", "[pytest]\nfairstream_limt = 0.1"),
        ("tox.ini", "[tox]\nfairstream = 1\n[pytest]\nfairstream_limt = 0.1"),
        ("setup.cfg", "[tool:pytest]\nfairstream_limt = 0.1"),
        ("pyproject.toml", "[tool.pytest.ini_options]\nfairstream_limt = 0.1"),
    ],
)
def test_a_misspelt_key_is_refused_in_each_kind_of_file(pytester, file, text):
    (pytester.path / file).write_text(text)
    result = pytester.runpytest("--fairstream-learner=hoeffding-tree")
    result.stderr.fnmatch_lines(["*'fairstream_limt'. Did you mean 'fairstream_limit'?*"])


def test_a_scenario_on_another_drive_is_rerun_by_its_whole_path(run, project, monkeypatch):
    def relpath(path, start=None):
        if str(path).endswith("short.toml"):
            raise ValueError("path is on mount 'D:', start on mount 'C:'")
        return real(path, start)

    real = os.path.relpath
    monkeypatch.setattr(os.path, "relpath", relpath)
    (project.path / "short.toml").write_text(switch(1_000, 1_000).to_toml())
    result = run("+learner=mymodel:Biased -o fairstream_scenario=short.toml +seeds=1 -k verdict")
    result.stdout.fnmatch_lines([f"rerun: *--fairstream-scenario={project.path / 'short.toml'}*"])


def test_the_fixture_feeds_learners_as_the_items_do(run, project):
    project.makepyfile(
        chunky="""
        import numpy as np
        class Chunky:
            def partial_fit(self, X, y, classes=None):
                with open("fed.log", "a") as log: print(len(X), type(X).__name__, file=log)
            def predict(self, X): return np.ones(len(X), int)
        """,
        test_own="""
        from chunky import Chunky
        def test_own(fairstream): fairstream.evaluate(Chunky)
        """,
    )
    options = "+scenario=stationary +seeds=1 +max-seeds=1 +no-probe +chunk-size=2500 +encoding=raw"
    for how in ("test_own.py", "+only +learner=chunky:Chunky -k verdict"):
        run(f"{options} {how}")
        assert set(Path("fed.log").read_text().splitlines()) == {"2500 DataFrame"}
        Path("fed.log").unlink()
    refused = Project(project.parseconfig("--fairstream-seeds=2", "--fairstream-max-seeds=1"))
    with pytest.raises(InputError, match="max_seeds"):
        Settings(**refused.keywords)


def test_a_calls_limit_wins_over_the_projects_for_any_scenario():
    project = {"limits": {"debiasing::equal_fpr": 0.3, "balanced_accuracy": 0.7}}
    limits = Settings(**overriding(project, {"limits": {"equal_fpr": 0.1}})).limits_on("debiasing")
    assert (limits.metrics, limits.balanced_accuracy) == ({"equal_fpr": 0.1}, 0.7)


def test_the_fixture_and_marker_work_while_the_plugin_is_off(run, project):
    project.makeini("[pytest]\nfairstream_seeds = 1\nfairstream_limit = balanced_accuracy=0.99")
    project.makepyfile(
        """
        import pytest
        from mymodel import Biased, Fair, Logged

        @pytest.mark.fairstream("stationary", "group-switch", balanced_accuracy=0.6)
        def test_marked(fairstream):
            (outcome,) = fairstream.assert_fair(Biased).outcomes
            assert outcome.scenario == fairstream.scenario.name

        def test_configured_floor(fairstream):
            assert fairstream.evaluate(Logged, "stationary").outcomes[0].status == "inaccurate"

        @pytest.mark.fairstream(demographic_parity=0.001, balanced_accuracy=0, max_seeds=1)
        @pytest.mark.fairstream(probe=False)
        def test_inconclusive(fairstream):
            fairstream.assert_fair(Fair, "stationary")
        """
    )
    result = run("--strict-markers")
    result.assert_outcomes(passed=2, failed=2)
    result.stdout.fnmatch_lines(["FAILED *test_marked[[]group-switch] - AssertionError: UNFAIR*"])
    assert len(logged_runs()) == 1
    run("+inconclusive=skip +report=r.md").assert_outcomes(passed=2, failed=1, skipped=1)
    assert "Biased" in (project.path / "r.md").read_text()


@pytest.mark.parametrize("other", ["stationary", "group-switch"])
def test_learners_of_one_name_are_told_apart_by_their_tests(run, project, other):
    project.makepyfile(
        f"""
        from mymodel import Biased

        def test_low(fairstream): fairstream.evaluate(Biased(3), "stationary")
        def test_high(fairstream): fairstream.evaluate(Biased(7), "{other}", metrics="equal_fpr")
        """
    )
    result = run("+seeds=1")
    result.assert_outcomes(passed=2)
    result.stdout.fnmatch_lines(["fairstream: Biased in test_high, *", "*Biased in test_low, *"])


def test_nothing_is_imported_while_the_plugin_is_off(run, project):
    project.makeini("[pytest]\nfairstream_learner = mymodel:Fair")
    project.makepyfile(
        """
        import sys

        def test_modules():
            ours = {name for name in sys.modules if name.startswith("fairstream")}
            assert {name.rpartition(".")[2] for name in ours} == {
                *("fairstream_eval", "errors", "plugin", "harness"),
                *("options", "score_options", "settings", "limits"),
            }
            assert not {"numpy", "mymodel"} & set(sys.modules)
        """
    )
    run("", subprocess=True).assert_outcomes(passed=1)


def test_every_setting_is_in_the_manual():
    manual = (Path(__file__).parents[2] / "docs" / "settings.md").read_text("utf-8")
    assert [name for name in OPTIONS if f"`{flag(name)}" not in manual] == []


@pytest.mark.parametrize(
    ("options", "count"), [([], 2), (["-v"], 7), (["--fairstream-report=r.csv"], 7)]
)
def test_metrics_that_nothing_shows_are_not_scored(project, options, count):
    limits = ["--fairstream-limit=0.05", "--fairstream-limit=debiasing::equal_fpr=0.2"]
    config = project.parseconfig(*limits, *options)
    settings = Suite(config, Project(config)).settings
    assert len(settings.scoring.metrics) == count
    assert settings.limits_on("stationary").metrics == {"demographic_parity": 0.05}
