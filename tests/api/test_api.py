import inspect
from dataclasses import fields
from types import MappingProxyType

import pytest

import fairstream_eval as fs
from fairstream_eval import LearnerError, load_trace
from fairstream_eval.scores.metrics import FAIRNESS
from tests.learners.small import switch
from tests.plugin.models import Biased, Crasher, Fair, Refuser

SHORT = switch(1_000, 1_000)
# Where only the verdict matters, this spares most of the work.
QUICK = {"probe": False, "metrics": ["demographic_parity"], "segmentations": ["adaptive", "full"]}
CANNOT_TELL = {"demographic_parity": 0.001, "balanced_accuracy": 0}


@pytest.fixture(scope="module")
def result():
    return fs.evaluate({"a/b": Biased, "fair": Fair()}, [SHORT, "stationary"], seeds=2)


def test_the_frame_has_each_learner_scenario_and_seed(result):
    frame = result.to_frame()
    assert list(frame) == [
        *("learner", "scenario", "seed", "metric", "segmentation"),
        *("value", "low", "high", "coverage"),
    ]
    assert frame.groupby(["learner", "scenario", "seed"]).size().tolist() == [5 * 7 + 2] * 8
    card = result.outcomes[0].runs[0].card
    assert frame.iloc[:37, 3:].equals(card.to_frame())


def test_a_result_shows_compares_and_reports(result, tmp_path):
    assert not result
    assert "UNFAIR" in repr(result)
    assert "<svg" in result._repr_html_()
    assert len(result.plot().axes) >= 4
    assert set(result.compare(against="fair").to_frame()["learner"]) == {"a/b"}
    assert result.compare() == result.compare(segmentation="probed")
    assert result.compare() != result.compare(segmentation="adaptive")
    result.report(tmp_path / "r.tex")
    assert r"\toprule" in (tmp_path / "r.tex").read_text()


def test_a_result_gives_a_papers_pages(result):
    assert result.ranks().mean_ranks.keys() == {"a/b", "fair"}
    assert r"\textbf" in result.table("equal_fpr").latex()
    assert result.tradeoff(performance="accuracy")["learner"].tolist() == ["a/b", "fair"]
    assert len(result.over_time(scenario="stationary", points=4)) == 2 * 4
    assert len(result.plot_tradeoff().axes) == 1
    assert len(result.plot_over_time().axes) == 2
    assert result.recovery(limit=0.2)["recovered"].tolist() == [False, True]


@pytest.mark.parametrize("function", [fs.evaluate, fs.assert_fair])
def test_the_keywords_are_the_options_and_the_limits(function):
    _, _, *keywords = inspect.signature(function).parameters.values()
    defaults = {field.name: field.default for field in fields(fs.Settings) if field.metadata}
    defaults |= dict.fromkeys([*FAIRNESS, "balanced_accuracy"])
    assert {keyword.name: keyword.default for keyword in keywords} == defaults
    with pytest.raises(TypeError, match="demographic_party"):
        function(Fair, SHORT, demographic_party=0.1)


def test_learners_may_come_in_any_mapping():
    learners = MappingProxyType({"one": Fair, "other": Biased})
    result = fs.evaluate(learners, SHORT, seeds=1, n_jobs=1, **QUICK)
    assert [outcome.learner for outcome in result.outcomes] == ["one", "other"]


def test_a_redirected_run_says_now_and_then_how_far_it_is(monkeypatch, capsys):
    fs.evaluate(Fair, SHORT, seeds=2, n_jobs=1, **QUICK)
    assert capsys.readouterr().err == ""
    monkeypatch.setattr("fairstream_eval.api.evaluation._SECONDS_BETWEEN_LINES", 1e-6)
    fs.evaluate(Fair, SHORT, seeds=2, n_jobs=1, **QUICK)
    assert "2 of 2 runs are done" in capsys.readouterr().err


def test_a_limit_on_a_metric_of_ones_own_scores_it():
    npv = fs.Metric("equal_npv", rate=lambda tp, fp, fn, tn: (tn, tn + fn))
    (outcome,) = fs.evaluate(Biased, SHORT, seeds=[7], limits={npv: 0.9}).outcomes
    assert outcome.verdict.findings[0].metric == "equal_npv"
    assert [run.seed for run in outcome.runs] == [7]
    assert 0 < outcome.runs[0].card["equal_npv", "probed"].value < 0.9


def test_saved_traces_score_the_same(result, tmp_path):
    paths = result.save_traces(tmp_path)
    assert sorted(paths) == sorted(tmp_path.iterdir())
    assert len(paths) == 8
    again = fs.score_trace(load_trace(paths[1])).to_frame()
    assert again.equals(result.outcomes[0].runs[1].card.to_frame())


@pytest.mark.parametrize(
    ("options", "count"),
    [({"seeds": 2}, 2), ({"seeds": 2, "max_seeds": 5}, 5), ({"max_seeds": 2}, 2), ({}, 12)],
)
def test_seeds_are_added_unless_they_are_given(options, count):
    (outcome,) = fs.evaluate(Fair, SHORT, limits=CANNOT_TELL, **QUICK, **options).outcomes
    assert outcome.status == "inconclusive"
    assert [run.seed for run in outcome.runs] == list(range(count))


def test_added_seeds_settle_a_verdict_and_then_stop():
    (first,) = fs.evaluate(Fair, SHORT, seeds=1, **QUICK).outcomes
    barely_held = first.summary("demographic_parity", "adaptive").high - 0.001
    options = {"seeds": 1, "max_seeds": 64, "demographic_parity": barely_held, **QUICK}
    (outcome,) = fs.assert_fair(Fair, SHORT, **options).outcomes
    assert 1 < len(outcome.runs) < 64


def test_the_same_rows_again_are_no_evidence(tmp_path):
    stream = SHORT.generate()
    stream.features.assign(y=stream.labels.astype(int)).to_csv(tmp_path / "t.csv", index=False)
    (tmp_path / "t.toml").write_text(
        'data = "t.csv"\nsensitive = "group"\ntarget = "y"\npositive = 1\nchangepoints = []'
    )

    class Seeded(Fair):  # a learner that is the same at every seed would be run once
        def __init__(self, seed):
            self.seed = seed

    options = {"limits": CANNOT_TELL, **QUICK}
    one, many = (
        fs.evaluate(Seeded, tmp_path / "t.toml", seeds=seeds, **options).outcomes[0]
        for seeds in (1, None)
    )
    assert len(many.runs) == 3
    for segmentation in ("adaptive", "full"):
        ends = (outcome.summary("demographic_parity", segmentation).high for outcome in (one, many))
        assert next(ends) == pytest.approx(next(ends))


def test_assert_fair():
    assert fs.assert_fair(Biased, SHORT, demographic_parity=0.9, seeds=1)
    with pytest.raises(AssertionError, match=r"(?s)UNFAIR.*harm B"):
        fs.assert_fair(Biased, SHORT, seeds=1)
    with pytest.raises(AssertionError, match="INACCURATE"):
        fs.assert_fair(Refuser, SHORT, seeds=1)
    with pytest.raises(AssertionError, match=r"INCONCLUSIVE.*4 seeds"):
        fs.assert_fair(Fair, SHORT, seeds=1, **QUICK, **CANNOT_TELL)
    with pytest.raises(AssertionError, match="UNFAIR"):
        fs.assert_fair(Biased, SHORT, segmentations=["full"], metrics=["accuracy"])


def test_after_a_crash_the_other_runs_go_on():
    flaky = fs.load_learner(Crasher, params={"only_seed": 1})
    with pytest.warns(RuntimeWarning, match="seed 1.*row 40"):
        crashed, other = fs.evaluate([flaky, Biased], SHORT, **QUICK).outcomes
    assert (crashed.status, other.status) == ("crashed", "unfair")
    assert [run.seed for run in crashed.runs] == [0, 2]
    with pytest.raises(LearnerError, match="also failed at seed 1, 2"):
        fs.evaluate(Crasher, SHORT)
    with pytest.raises(LearnerError, match="leaves"), pytest.warns(RuntimeWarning, match="leaves"):
        fs.assert_fair(flaky, SHORT, **QUICK)


def test_fewer_scores_and_probed():
    wanted = {"metrics": ["equal_fpr"], "segmentations": ["full", "probed"]}
    (outcome,) = fs.evaluate(Biased, SHORT, seeds=1, **wanted).outcomes
    assert outcome.status == "scored"
    assert list(outcome.runs[0].card.cells) == [("equal_fpr", "full"), ("equal_fpr", "probed")]


def test_the_detector_can_watch_features():
    def found(watch):
        (outcome,) = fs.evaluate(Fair, "group-switch", seeds=1, probe=False, watch=watch).outcomes
        return outcome.runs[0].card["demographic_parity", "detected"].changepoints

    assert found(["group", "region"]) == []
    assert found(["group", "training"]) == [pytest.approx(5_000, abs=50)]


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({"learners": []}, "at least one learner"),
        ({"learners": [Biased(3), Biased(4)]}, "dict from display name"),
        ({"seeds": 0}, "seeds must be"),
        ({"seeds": [1, 1]}, "seeds must all differ"),
        ({"max_seeds": "9"}, "seeds must be"),
        ({"seeds": 5, "max_seeds": 4}, "max_seeds must be"),
        ({"n_jobs": 1.5}, "number of jobs"),
        ({"limits": 0.1}, "limits must map"),
        ({"limits": {"nowhere::equal_fpr": 0.1}}, "unknown scenario"),
        ({"min_group_size": -1}, "min_group_size must be"),
        ({"cache": 3}, "cache must be"),
        ({"subgroups": ["luck"]}, "column to search"),
        ({"window": 0}, "window must be"),
        ({"watch": ["luck"]}, "column to watch"),
        ({"label_delay": 2_000}, "label_delay on"),
    ],
)
def test_bad_input_is_refused_before_any_run(arguments, cause):
    with pytest.raises(fs.InputError, match=cause):
        fs.evaluate(**{"learners": Crasher, "scenarios": SHORT, **arguments})


def test_a_dict_gives_scenarios_their_names():
    result = fs.evaluate(Fair, {"debiasing": switch(50, 50)}, seeds=1, probe=False, n_jobs=1)
    (outcome,) = result.outcomes
    assert (outcome.scenario, len(outcome.runs[0].trace)) == ("debiasing", 100)


def test_the_arguments_that_a_model_keeps_privately_are_recorded():
    from river.tree import HoeffdingTreeClassifier

    model = HoeffdingTreeClassifier(split_criterion="gini")
    result = fs.evaluate(model, switch(50, 50), seeds=1, probe=False, n_jobs=1)
    assert result.outcomes[0].arguments["split_criterion"] == "gini"
