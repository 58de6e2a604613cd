import json
import pickle
from dataclasses import fields, replace

import numpy as np
import pytest

import fairstream_eval as fs
from fairstream_eval.harness.settings import Settings
from fairstream_eval.harness.settings.limits import parse_limits
from fairstream_eval.harness.settings.options import RunOptions, declared

OTHER_VALUES = {bool: True, int: 7, float: 0.5, type(None): True}
SOME = ["equal_fpr", "equalized_odds", "accuracy"]


@pytest.mark.parametrize(
    ("options", "first", "added", "added_for_a_verdict"),
    [
        ({}, (0, 1, 2), 9, 9),
        ({"seeds": 2}, (0, 1), 0, 6),
        ({"seeds": 2, "max_seeds": 3}, (0, 1), 1, 1),
        ({"max_seeds": 2}, (0, 1), 0, 0),
        ({"seeds": [101, 100]}, (101, 100), 0, 0),
        ({"seeds": np.array([101, 100]), "max_seeds": 4}, (101, 100), 2, 2),
    ],
)
def test_which_seeds_run(options, first, added, added_for_a_verdict):
    for_a_verdict = Settings.for_verdict(options)
    for settings, count in ((Settings(**options), added), (for_a_verdict, added_for_a_verdict)):
        assert settings.first_seeds == first
        assert settings.all_seeds == (*first, *range(max(first) + 1, max(first) + 1 + count))


@pytest.mark.parametrize("field", fields(RunOptions), ids=lambda field: field.name)
def test_every_run_option_changes_the_record_of_a_run(field):
    changed = replace(Settings(), **{field.name: OTHER_VALUES[type(field.default)]})
    assert changed.run_record() != Settings().run_record()


def test_only_what_decides_a_value_is_in_the_record_of_scores():
    usual = Settings()
    same = Settings(limits={"equal_fpr": 0.2}, metrics=SOME, seeds=9, cache="runs", n_jobs=1)
    assert (same.run_record(), same.score_record()) == (usual.run_record(), usual.score_record())
    for option in ({"warmup": 1}, {"probe": False}, {"window": 10}, {"min_group_size": 5}):
        assert Settings(**option).score_record() != usual.score_record()


def test_the_record_has_every_option_as_json(tmp_path):
    settings = Settings(cache=tmp_path, warmup=np.int64(3), limits={"a::equal_fpr": np.float32(1)})
    record = json.loads(json.dumps(pickle.loads(pickle.dumps(settings)).record()))
    assert record.keys() == declared(Settings).keys()
    assert (record["cache"], record["warmup"]) == (str(tmp_path), 3)
    assert record["limits"]["a::equal_fpr"] == 1


@pytest.mark.parametrize(
    ("lines", "metrics", "expected"),
    [
        (["0.2"], None, {"demographic_parity": 0.2}),
        (["equal_fpr=0.3", "0.2"], SOME, {"equal_fpr": 0.3, "equalized_odds": 0.2}),
        (["here :: equal_fpr = 0.3"], None, {"demographic_parity": 0.1, "equal_fpr": 0.3}),
        (["there::equal_fpr=0.3", "here::0.4", "0.2"], None, {"demographic_parity": 0.4}),
    ],
)
def test_the_grammar_of_limits(lines, metrics, expected):
    settings = Settings(limits=parse_limits(lines), metrics=metrics)
    assert settings.limits_on("here").metrics == expected


def test_only_the_default_limits_lapse():
    assert Settings(metrics=["equal_fpr"]).limits_on("any") is None
    assert Settings(segmentations=["full"]).limits_on("any") is None
    assert Settings.for_verdict({"metrics": ["equal_fpr"]}).limits_on("any") == fs.Limits()


def test_a_metric_is_named_by_value_by_name_or_as_module_attr(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "own.py").write_text(
        "import fairstream_eval as fs\n"
        "npv = fs.Metric('equal_npv', rate=lambda tp, fp, fn, tn: (tn, tn + fn))"
    )
    npv = fs.Metric("equal_npv", rate=lambda tp, fp, fn, tn: (tn, tn + fn))
    for options in (
        {"limits": {npv: 0.2}},
        {"limits": parse_limits(["own.py:npv=0.2"])},
        {"limits": {"equal_npv": 0.2}, "metrics": ["own.py:npv"]},
        {"limits": parse_limits(["0.2"]), "metrics": [npv]},
    ):
        settings = pickle.loads(pickle.dumps(Settings(**options)))
        assert settings.scoring.metrics[-1] == npv
        assert settings.limits_on("any").metrics == {"equal_npv": 0.2}


def test_a_run_does_what_the_scores_need_and_no_more():
    wanted = Settings(metrics=["roc_auc", "flip_rate"]).run_record()
    assert wanted == RunOptions(keep_probabilities=True, measure_flips=True).run_record()
    assert Settings(segmentations=["full"]).probe is False
    assert Settings(segmentations=["adaptive"]).probe is None
    with pytest.raises(fs.InputError, match="need probes"):
        Settings(metrics=["flip_rate"], probe=False)


def test_the_factor_for_a_bad_stretch_reaches_the_limits():
    assert Settings(worst_factor=3).limits_on("any").worst_factor == 3
    own = fs.Limits({"equal_fpr": 0.2}, 0.6, 4)
    assert Settings(limits=own).limits_on("any") == own
