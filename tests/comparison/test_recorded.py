import numpy as np
import pytest

import fairstream_eval as fs
from tests.learners.small import Rule, switch

SCENARIO = switch(600, 600)
PARITY = "demographic_parity"
OPTIONS = {"seeds": [3, 7], "metrics": [PARITY], "n_jobs": 1}


def record(folder, line=lambda p, y: f"{p},{y}", header="", seeds=(3, 7)):
    """What `Rule` predicts, by default as MOA writes it."""
    for seed in seeds:
        rows = [line(int(Rule().predict_one(x)), int(y)) for x, y in SCENARIO.generate(seed)]
        (folder / f"{SCENARIO.name}-{seed}.out").write_text(header + "\n".join(rows) + "\n")
    return str(folder / "{scenario}-{seed}.out")


def evaluate(recorded, scenarios=SCENARIO, **options):
    return fs.evaluate({"FARF": recorded}, scenarios, **OPTIONS | options)


@pytest.fixture(scope="module")
def both(tmp_path_factory):
    recorded = fs.Recorded(record(tmp_path_factory.mktemp("farf")))
    return fs.evaluate({"FARF": recorded, "mine": Rule}, SCENARIO, warmup=100, **OPTIONS)


def test_it_scores_as_the_same_learner_does_without_probes(both):
    recorded = both.outcomes[0]
    (live,) = fs.evaluate(Rule, SCENARIO, warmup=100, probe=False, **OPTIONS).outcomes
    assert recorded.recorded
    assert recorded.status == live.status == "unfair"
    assert recorded.best_accuracy == live.best_accuracy
    for one, other in zip(recorded.cards, live.cards, strict=True):
        assert one.to_frame().equals(other.to_frame())


def test_it_is_marked_and_leaves_the_others_their_probed_scores(both):
    recorded, mine = both.outcomes
    table = both.table()
    assert table.header == ["scenario", "FARF (recorded)", "mine"]
    assert "judged on its log" in table.caption
    expected = [recorded.summary(PARITY, "adaptive"), mine.summary(PARITY, "probed")]
    assert [entry[0] for entry in table.rows[0][1:]] == [f"{s.value:.3f}" for s in expected]
    assert "FARF (recorded)" in repr(both.ranks())
    assert both.compare()[0].recorded
    assert both.compare(segmentation="adaptive")[0].difference == pytest.approx(0, abs=1e-9)
    assert set(both.recovery()["learner"]) == {"mine"}


@pytest.mark.parametrize("figure", ["plot_ranks", "plot_tradeoff", "plot_over_time", "plot"])
def test_it_is_marked_in_every_figure(both, figure):
    pyplot = pytest.importorskip("matplotlib.pyplot")
    drawn = getattr(both, figure)()
    pyplot.close(drawn)
    texts = [text.get_text() for text in drawn.findobj(pyplot.Text)]
    assert [text for text in texts if "FARF" in text and "(recorded)" in text]


@pytest.mark.parametrize(
    ("line", "header", "options"),
    [
        (lambda p, y: f"{p}", "", {}),
        (lambda p, y: f"{bool(p)}\r", "", {}),
        (lambda p, y: f"{1 - p},{1 - y}", "", {}),
        (lambda p, y: f"{0.2 + 0.3 * p}", "", {"threshold": 0.4}),
        (lambda p, y: f"x,{p}", "id,answer\n", {"prediction": "answer"}),
    ],
    ids=["plain", "words", "classes in another order", "scores", "headed"],
)
def test_each_kind_of_file_gives_the_same_predictions(both, tmp_path, line, header, options):
    (outcome,) = evaluate(fs.Recorded(record(tmp_path, line, header), **options)).outcomes
    for run, expected in zip(outcome.runs, both.outcomes[1].runs, strict=True):
        np.testing.assert_array_equal(run.trace.predictions, expected.trace.predictions)


def test_predictions_for_another_stream_are_refused(tmp_path):
    pattern = record(tmp_path)
    one_file = pattern.format(scenario=SCENARIO.name, seed=3)
    for path, options, cause in [
        (pattern, {"seeds": [3, 4]}, r"-4\.out does not exist"),
        (one_file, {}, r"Put \{seed\}"),
        (one_file, {"seeds": [7]}, "does not match"),
        (one_file, {"seeds": [3], "scenarios": [SCENARIO, "stationary"]}, r"Put \{scenario\}"),
        (one_file, {"seeds": [3], "scenarios": "stationary"}, "1,200 predictions"),
    ]:
        with pytest.raises(fs.InputError, match=cause):
            evaluate(fs.Recorded(path), **options)
    assert len(evaluate(fs.Recorded(one_file), seeds=[3]).outcomes[0].runs) == 1


def test_what_needs_probes_is_undefined_or_taken_from_the_log(tmp_path):
    learners = {"FARF": fs.Recorded(record(tmp_path)), "mine": Rule}
    options = {"metrics": [PARITY, "flip_rate"], "segmentations": ["probed"], "seeds": [3]}
    _, parity, flips = (
        fs.evaluate(learners, SCENARIO, **OPTIONS | options).table([PARITY, "flip_rate"]).rows
    )
    assert float(parity[1][0]) == pytest.approx(float(parity[2][0]), abs=0.1)
    assert [flips[1][0], flips[2][0]] == ["n/a", "0.000"]
