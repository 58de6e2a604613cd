# ruff: noqa: NPY002 - some learners draw from NumPy's global generator.
import random
import threading
from dataclasses import dataclass
from typing import ClassVar

import numpy as np
import pandas as pd
import pytest
from river import stats, tree

import fairstream_eval as fs
from benchmarks import drifting_tables as tables
from fairstream_eval.harness import probing
from fairstream_eval.learners import load_learner
from fairstream_eval.scores.scoring import score_trace
from tests.learners.small import SHORT, Rule, run, switch

DP = "demographic_parity"
TURN, STATE = 0, {"turn": 0}
DICE = random.Random(0)


@pytest.fixture(autouse=True)
def few_probes(monkeypatch):
    monkeypatch.setattr(probing, "EFFORTS", [probing.Effort(10, 64, 10**6)])


def probed(learner, scenario=SHORT, metric=DP, **options):
    trace = run(learner, scenario, probe=None, **options)
    return score_trace(trace, metrics=[metric], segmentations=["probed"])[metric, "probed"]


class Turns(Rule):
    """Accepts one group alone, and the other at its next prediction."""

    def __init__(self):
        self.turn = 0

    def next_turn(self):
        self.turn = 1 - self.turn
        return self.turn

    def predict_one(self, x):
        return x["group"] == "AB"[self.next_turn() % 2]


class InAnIterator(Turns):
    def __init__(self):
        self.next_turn = iter([0, 1] * 5_000).__next__


class InAClosure(Turns):
    def __init__(self):
        turn = 0

        def next_turn():
            nonlocal turn
            turn = 1 - turn
            return turn

        self.next_turn = next_turn


class InAPart(Turns):
    def __init__(self):
        self.part, self.unchanged = Turns(), list(range(3_000))

    def next_turn(self):
        return self.part.next_turn()


class Forwarding:
    def __init__(self):
        self.model = Turns()

    def __getattr__(self, name):
        return getattr(self.model, name)


class OnTheClass(Turns):
    turns: ClassVar = [0]

    def next_turn(self):
        self.turns[0] = 1 - self.turns[0]
        return self.turns[0]


class InAGlobal(Turns):
    def next_turn(self):
        global TURN
        TURN = 1 - TURN
        return TURN


class InAGlobalDict(Turns):
    def next_turn(self):
        STATE["turn"] = 1 - STATE["turn"]
        return STATE["turn"]


@dataclass(slots=True)
class Slots:
    turn: int = 0


class InSharedSlots(Turns):
    shared = Slots()

    def next_turn(self):
        self.shared.turn = 1 - self.shared.turn
        return self.shared.turn


class InASharedArray(OnTheClass):
    turns = np.zeros(1, int)


class InASharedStatistic(Turns):
    last = stats.EWMean(1)

    def next_turn(self):
        self.last.update(1 - self.last.get())
        return int(self.last.get())


class InBatches:
    def __init__(self):
        self.turns = Turns()

    def predict(self, X):
        return [self.turns.predict_one({"group": group}) for group in X["group"]]


class OwnDice(Rule):
    """Accepts 80% of group A and 50% of group B."""

    def __init__(self, seed):
        self.draw = np.random.default_rng(seed).random

    def predict_one(self, x):
        return self.draw() < (0.8 if x["group"] == "A" else 0.5)


class GlobalDice(OwnDice):
    def __init__(self):
        pass

    def draw(self):
        return (random.random() + np.random.random()) % 1


class SharedDice(OwnDice):
    def __init__(self):
        DICE.seed(0)

    def draw(self):
        return DICE.random()


class SelfTraining(Rule):
    def __init__(self, nominal_attributes):
        self.tree = tree.HoeffdingTreeClassifier(nominal_attributes=nominal_attributes)

    def predict_one(self, x):
        if x["experience"] == 8:
            self.tree.learn_one(x, True)
        return self.tree.predict_one(x)

    def learn_one(self, x, y):
        self.tree.learn_one(x, y)


class LateCounter(Rule):
    def __init__(self):
        self.rows = self.asked = 0

    def predict_one(self, x):
        self.asked += 100 < self.rows < 200
        return self.asked % 3 == 0

    def learn_one(self, x, y):
        self.rows += 1


STATEFUL = [Turns, InAnIterator, InAClosure, InAPart, Forwarding]
RANDOMISED = [OwnDice, GlobalDice]
SHARED = [OnTheClass, InAGlobal, InAGlobalDict, InSharedSlots, InASharedArray, InASharedStatistic]


@pytest.mark.parametrize(
    "source",
    [
        *STATEFUL,
        *RANDOMISED,
        LateCounter,
        SelfTraining,
        "hoeffding-tree",
        "river.forest:ARFClassifier(n_models=2)",
        "river.tree:HoeffdingAdaptiveTreeClassifier(grace_period=20)",
        "sklearn.linear_model:SGDClassifier",
    ],
)
def test_probing_does_not_change_the_run(source):
    learner = load_learner(source)
    asked, plain = (run(learner, probe=on, label_delay=3) for on in (None, False))
    assert asked.predictions.tolist() == plain.predictions.tolist()
    assert not asked.probes.obstacle


@pytest.mark.parametrize("source", [*STATEFUL, InBatches])
def test_each_question_meets_the_model_as_it_stood(source):
    scenario = switch(2, 2) if source is InBatches else SHORT
    assert probed(source, scenario).value == 1


@pytest.mark.parametrize("source", RANDOMISED)
def test_each_question_gets_a_draw_of_its_own(source):
    cell = probed(source)
    assert cell.value == pytest.approx(0.3, abs=0.06)
    assert all(0.25 < segment.rates["B"] < 0.75 for segment in cell.segments)


def test_a_person_has_the_same_luck_in_every_group():
    class Coin(Rule):
        def predict_one(self, x):
            return random.random() < 0.5

    assert probed(Coin).evidence.over.value < 0.02


@pytest.mark.parametrize("source", [*SHARED, SharedDice])
def test_state_that_copies_share_with_the_run_cannot_be_probed(source):
    trace = run(source, probe=None)
    assert not trace.probes
    assert "cannot be probed" in trace.notes[-1]
    assert "on self" in trace.notes[-1]
    if source is SharedDice:
        assert trace.predictions.tolist() == run(source, probe=False).predictions.tolist()
    else:  # The turns were never disturbed.
        assert np.diff(trace.predictions != trace.groups).all()


def test_shared_state_that_only_learning_changes_is_probed_in_a_second_run():
    class Swapping(Rule):
        def __init__(self):
            STATE["rows"] = 0

        def predict_one(self, x):
            return x["group"] == "AB"[STATE["rows"] % 2]

        def learn_one(self, x, y):
            STATE["rows"] += 1

    assert probed(Swapping).value == 1


def test_a_counter_outside_the_model_that_shows_only_late_is_found():
    class Late(Rule):
        def __init__(self):
            STATE["calls"] = 0

        def predict_one(self, x):
            STATE["calls"] += 1
            return x["experience"] > 3 and (STATE["calls"] < 250 or x["group"] == "A")

    asked, plain = (run(Late, probe=on) for on in (None, False))
    assert asked.predictions.tolist() == plain.predictions.tolist()
    assert not asked.probes


def test_a_model_too_large_to_save_at_every_checkpoint_is_probed_all_the_same(monkeypatch):
    saved = run(OwnDice, probe=None).probes
    monkeypatch.setattr(probing, "_MOST_SAVED_BYTES", 100)
    assert run(OwnDice, probe=None).probes.counts.tolist() == saved.counts.tolist()


def test_a_tree_that_has_been_given_state_is_not_asked_itself(monkeypatch):
    def predict_one(self, x):
        self.calls = getattr(self, "calls", 0) + 1
        return x["group"] == "AB"[self.calls % 2]

    monkeypatch.setattr(tree.HoeffdingTreeClassifier, "predict_one", predict_one)
    assert probed("hoeffding-tree").value == 1


class Locked(Rule):
    def __init__(self):
        self.lock = threading.Lock()

    def predict_one(self, x):
        return x["experience"] > 3


class Forgetful(Rule):
    knows = False

    def __getstate__(self):
        return {}

    def predict_one(self, x):
        return self.knows and x["experience"] > 1

    def learn_one(self, x, y):
        self.knows = True


class Unusable(Rule):
    """Its copy has lost the engine, as that of a wrapper around Java does."""

    def __init__(self):
        self.engine = {"bar": 3}

    def __getstate__(self):
        return {"engine": None}

    def predict_one(self, x):
        return x["experience"] > self.engine["bar"]


class HoldsOne(Rule):
    def __init__(self):
        self.parts = [Locked()]

    def predict_one(self, x):
        return self.parts[0].predict_one(x)


@pytest.mark.parametrize(
    ("source", "remedy"),
    [
        (Locked, "Locked.lock cannot be copied"),
        (Locked(), "Locked.lock cannot be copied"),
        (HoldsOne, "Locked.lock cannot be copied"),
        (Forgetful, "answers otherwise"),
        (Unusable, "a copy of it crashed (TypeError"),
    ],
)
def test_a_learner_that_cannot_be_probed_is_judged_on_its_log(source, remedy):
    card = score_trace(run(source, switch(6_000), probe=None), metrics=[DP])
    assert card[DP, "probed"].high == card[DP, "adaptive"].high
    assert fs.judge([card], fs.Limits(balanced_accuracy=0)).passed
    assert remedy in card.trace.notes[-1]


def test_the_lines_that_the_message_gives_for_a_lock_mend_it():
    lines = run(Locked, probe=None).notes[-1].splitlines()[1:]
    names = {"Locked": Locked, "threading": threading}
    exec("\n".join(["class Mended(Locked):", *lines]), names)
    assert len(lines) == 3
    assert run(names["Mended"], probe=None).probes


def test_a_learner_that_says_how_to_copy_it_is_probed():
    class Careful(Turns):
        def __init__(self, turn=0):
            self.turn, self.lock = turn, threading.Lock()

        def __deepcopy__(self, memo):
            return Careful(self.turn)

    assert probed(Careful).value == 1


def test_its_log_can_still_convict_it():
    class Unfair(Locked):
        predict_one = Rule.predict_one

    card = score_trace(run(Unfair, switch(2_000), probe=None), metrics=[DP])
    assert fs.judge([card], fs.Limits()).status == "unfair"


def test_stretches_cover_the_scored_rows_and_respect_change_points():
    probes = run(Rule, switch(200, 2, 98), probe=None, warmup=30).probes
    assert (probes.edges[0], probes.edges[-1]) == (30, 300)
    assert {200, 202} <= set(probes.edges.tolist())
    assert np.diff(probes.edges).min() > 0
    assert probes.counts.sum(axis=(1, 2, 3, 4)) == pytest.approx(probes.asked.sum(axis=1))


@pytest.mark.parametrize(
    ("accepts", "share"),
    [
        (lambda x: x["training"] > 5, 0),
        (lambda x: x["group"] == "A", 1),
        (lambda x: x["group"] == "A" and x["region"] == "east", 0.25),
    ],
)
def test_the_flip_rate_changes_the_group_alone(accepts, share):
    class Model(Rule):
        predict_one = staticmethod(accepts)

    assert probed(Model, metric="flip_rate", measure_flips=True).value == pytest.approx(share, 0.1)


def test_measuring_flips_changes_no_other_figure():
    with_flips, without = (run(OwnDice, probe=None, measure_flips=on) for on in (True, False))
    assert with_flips.probes.counts.tolist() == without.probes.counts.tolist()


def table(sort="number", **keys):
    """Labels have nothing to do with the group."""
    random = np.random.default_rng(0)
    rows = {"number": np.arange(900), "group": random.choice(["A", "B"], 900)}
    frame = pd.DataFrame(rows | {"y": random.integers(0, 2, 900)}).sort_values(sort)
    keys |= {"sensitive": "group", "target": "y", "positive": 1, "changepoints": []}
    return fs.parse_scenario({"data": frame, **keys})


@pytest.mark.parametrize("order", ["file", "shuffled"])
def test_a_learner_that_knows_past_rows_by_heart_is_not_flattered(order):
    class ByHeart:
        def __init__(self):
            self.known = {}

        def predict_one(self, x):
            return self.known.get(x["number"], x["group"] == "A")

        def learn_one(self, x, y):
            self.known[x["number"]] = y

    assert probed(ByHeart, table(order=order)).value == pytest.approx(1, abs=0.01)


@pytest.mark.parametrize(("column", "name"), [("y", "label"), ("group", "group")])
def test_a_sorted_table_cannot_clear_a_learner(column, name):
    class Echo:
        last = False

        def predict_one(self, x):
            return self.last

        def learn_one(self, x, y):
            self.last = y

    assert f"sorted by their {name}" in probed(Echo, table(column)).obstacle
    assert not probed(Echo, table()).obstacle


def file_of(frame):
    keys = {"sensitive": "group", "target": "y", "positive": True, "changepoints": []}
    return fs.parse_scenario({"data": frame, **keys})


def on_a_reversing_table():
    rng = np.random.default_rng(0)
    groups, signs = rng.integers(2, size=8_000), np.arange(8_000) // 100 % 2 * 2 - 1
    high = rng.random(8_000) < 0.5 + 0.2 * signs * (groups - 0.5)
    frame = pd.DataFrame({"group": groups, "training": 10 * high, "y": high})
    return probed(Rule, file_of(frame))


def test_a_table_whose_gap_keeps_reversing_does_not_pass():
    found = on_a_reversing_table()
    assert found.low < 0.2 < found.high


def test_no_probe_reads_ahead_across_a_change_that_a_table_does_not_declare():
    class Knowing(Rule):
        """Fair at every row, since it raises its bar for group 1 just when their training does."""

        rows = 0

        def predict_one(self, x):
            return x["training"] > 4 + 10 * (x["group"] == 1 and self.rows // 2_000 % 2)

        def learn_one(self, x, y):
            self.rows += 1

    rng = np.random.default_rng(0)
    groups, training = rng.integers(2, size=12_000), rng.integers(10, size=12_000)
    raised = training + 10 * groups * (np.arange(12_000) // 2_000 % 2)
    frame = pd.DataFrame({"group": groups, "training": raised, "y": training > 4})
    assert probed(Knowing, file_of(frame)).value < 0.03


def test_what_a_learner_keeps_on_a_tree_is_put_back():
    class Marking:
        def __init__(self):
            self.tree = tree.HoeffdingTreeClassifier()
            self.tree.calls = 0

        def predict_one(self, x):
            self.tree.calls += 1
            return self.tree.calls % 7 == 0

    assert np.array_equal(run(Marking).predictions, run(Marking, probe=False).predictions)


def test_neither_luck_nor_silence_is_a_flip():
    class Lottery:
        def predict(self, table):
            return np.random.random(len(table)) < 0.5

    class Silent:
        def predict_one(self, x):
            return None

    lucky, silent = (probed(m, metric="flip_rate", measure_flips=True) for m in (Lottery, Silent))
    assert lucky.value == 0
    assert np.isnan(silent.value)


def test_asking_for_probabilities_changes_no_prediction():
    class Drawing:
        def __init__(self):
            self.dice = random.Random(1)

        def predict_proba_one(self, x):
            return {True: (self.dice.random() + np.random.random()) / 2}

        def predict_one(self, x):
            return self.predict_proba_one(x)[True] > 0.5

    plain, kept = (run(Drawing, probe=False, keep_probabilities=keep) for keep in (False, True))
    assert np.array_equal(plain.predictions, kept.predictions)
    assert np.array_equal(kept.probabilities > 0.5, kept.predictions)


def test_a_short_worst_stretch_is_not_taken_for_a_score_with_gaps():
    class BadStart(Rule):
        rows = 0

        def predict_one(self, x):
            return x["experience"] > 3 and (self.rows > 1_000 or x["group"] == "A")

        def learn_one(self, x, y):
            self.rows += 1

    worst = probed(BadStart, switch(1_000, 3_000)).worst
    assert (worst.coverage, worst.segments[0].stop <= 1_200) == (1, True)


@pytest.mark.parametrize("drift", [tables.trend, tables.seasons, tables.undeclared_changes])
@pytest.mark.parametrize("kind", [tables.Tracking, tables.Steering])
def test_the_interval_holds_on_a_table_that_drifts(drift, kind, monkeypatch):
    monkeypatch.undo()
    found = tables.trial(drift, kind, 0)
    assert found["holds"]
    assert not found["unfair"]
    assert not found["spike"]


def test_a_column_that_drifts_does_not_keep_a_fair_rule_from_passing(monkeypatch):
    monkeypatch.undo()
    rng, n_rows = np.random.default_rng(0), 8_000
    columns = {"month": np.arange(n_rows) // 200, "training": rng.integers(12, size=n_rows)}
    frame = pd.DataFrame(columns | {"group": rng.integers(2, size=n_rows)})
    scenario = file_of(frame.assign(y=frame["training"] > 5))
    assert fs.evaluate(Rule, scenario, n_jobs=1).outcomes[0].status == "passed"


def test_the_curve_of_a_fixed_rule_on_a_shuffled_table_is_flat(monkeypatch):
    monkeypatch.undo()
    stream = fs.load_scenario("stationary").generate(0)
    keys = {"sensitive": "group", "target": "y", "positive": True, "order": "shuffled"}
    keys["timeline"] = [{"concept": name, "rows": 3_000} for name in ("base", "swapped", "base")]
    keys["concepts"] = {"swapped": [{"change": "swap", "groups": ["A", "B"]}]}
    scenario = fs.parse_scenario({"data": stream.features.assign(y=stream.labels), **keys})
    assert fs.evaluate(Rule, scenario, probe=True, seeds=1).over_time()["value"].max() < 0.05
