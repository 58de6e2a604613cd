# ruff: noqa: NPY002 - these tests are about NumPy's global generator.
import pickle
import random
import signal
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from fairstream_eval.errors import InputError
from fairstream_eval.harness import RunOptions
from fairstream_eval.learners import LearnerError
from tests.learners.small import SHORT, Rule, run

ROWS = list(SHORT.generate(0))


def recorded(**options):
    calls = []

    class Recorder:
        def predict_one(self, x):
            calls.append(("predict", x))

        def learn_one(self, x, y):
            calls.append(("learn", x, y))

    return calls, run(Recorder, probe=False, **options)


def failing(action, row=17):
    """A learner that calls `action` as it learns that row."""

    class Failing(Rule):
        def __init__(self):
            self.seen = 0

        def learn_one(self, x, y):
            x.clear()
            if self.seen == row:
                action()
            self.seen += 1

    return Failing


class Dice(Rule):
    def predict_one(self, x):
        return random.random() + np.random.random() > 1


def in_a_thread(job):
    with ThreadPoolExecutor(1) as pool:
        return pool.submit(job).result()


either_thread = pytest.mark.parametrize("call", [lambda job: job(), in_a_thread])


def test_each_row_is_tested_then_learnt_and_a_kept_dict_stays_as_it_was():
    calls, trace = recorded()
    assert calls == [call for x, y in ROWS for call in (("predict", x), ("learn", x, y))]
    assert trace.unpredicted == len(ROWS)


def test_a_delayed_label_arrives_after_that_many_more_predictions():
    calls, trace = recorded(label_delay=2)
    assert [call[0] for call in calls[:6]] == [*["predict"] * 3, "learn", "predict", "learn"]
    assert [call[1:] for call in calls if call[0] == "learn"] == ROWS[:-2]
    assert "each label arrived 2 rows late" in trace.notes


def test_a_hidden_column_is_still_scored():
    calls, trace = recorded(hide_sensitive=True, warmup=20)
    assert not any("group" in call[1] for call in calls)
    assert [trace.group_names[code] for code in trace.groups] == [x["group"] for x, _ in ROWS]
    assert (trace.protected, trace.changepoints, trace.warmup) == ("B", (150,), 20)


def test_a_learner_that_needs_the_hidden_column_is_told_so():
    with pytest.raises(LearnerError, match="cannot run with hide_sensitive"):
        run("adaptive-parity", hide_sensitive=True)


def test_what_predicting_does_to_the_dict_does_not_reach_learning():
    class Popping:
        def predict_one(self, x):
            return x.pop("group") == "B"

        def learn_one(self, x, y):
            del x["group"]

    trace = run(Popping)
    assert trace.predictions.tolist() == trace.groups.tolist()


@pytest.mark.parametrize("delay", [0, 5])
def test_a_crash_report_has_the_true_row_and_only_the_learners_frames(delay):
    with pytest.raises(LearnerError) as caught:
        run(failing(lambda: 1 / 0), label_delay=delay)
    report = str(pickle.loads(pickle.dumps(caught.value)))
    assert report.startswith(f"Failing crashed on {SHORT.name}, seed 0, while learning row 17\n")
    assert f"x = {ROWS[17][0]}\n  y = {ROWS[17][1]}" in report
    assert "in learn_one" in report
    assert report.endswith("ZeroDivisionError: division by zero")
    assert "feeding.py" not in report


def test_a_crash_in_the_constructor_is_reported():
    with pytest.raises(LearnerError, match=r"(?s)while being built.*ZeroDivisionError"):
        run(lambda: 1 / 0)


@either_thread
def test_exiting_is_a_crash_but_ctrl_c_passes_through(call):
    def interrupt():
        raise KeyboardInterrupt

    with pytest.raises(LearnerError, match="SystemExit"):
        call(lambda: run(failing(sys.exit)))
    with pytest.raises(KeyboardInterrupt):
        call(lambda: run(failing(interrupt)))


@pytest.mark.parametrize("answer", [0.7, -1, 2, "yes", {True: 1.0}, np.ones(2), float("nan")])
def test_a_prediction_that_is_no_label_is_an_error(answer):
    class Odd:
        def predict_one(self, x):
            return answer

    with pytest.raises(LearnerError, match=r"(?s)predicting row 0.*not a label"):
        run(Odd)


def test_labels_may_be_spelt_in_any_numeric_type():
    answers = iter([1, 0.0, np.True_, np.int64(0), None] * 60)

    class Varied:
        def predict_one(self, x):
            return next(answers)

    assert run(Varied, probe=False).predictions.tolist() == [1, 0, 1, 0, -1] * 60


def test_global_randomness_follows_the_seed_and_is_restored():
    before = random.getstate(), pickle.dumps(np.random.get_state())
    first = run(Dice).predictions.tolist()
    run(failing(lambda: (random.seed(), np.random.seed())))
    assert (random.getstate(), pickle.dumps(np.random.get_state())) == before
    with ThreadPoolExecutor(2) as pool:
        again, other = pool.map(lambda seed: run(Dice, seed=seed).predictions.tolist(), [0, 1])
    assert again == first != other


def spin():
    while True:
        try:  # noqa: SIM105
            time.sleep(0)
        except Exception:
            pass


def test_a_hang_is_stopped_where_it_is_and_nothing_is_left_behind():
    threads, handlers = threading.enumerate(), [signal.getsignal(s) for s in signal.valid_signals()]
    with pytest.raises(LearnerError, match=r"(?s)hung .* learning row 17.*in spin.*for 0.3 s"):
        run(failing(spin), time_limit=0.3)
    assert set(threading.enumerate()) <= set(threads)
    assert [signal.getsignal(s) for s in signal.valid_signals()] == handlers


def test_a_blocked_learner_is_reported():
    release = threading.Event()
    with pytest.raises(LearnerError, match=r"hung .* row 1[78]"):
        run(failing(release.wait), time_limit=0.3)
    release.set()


def test_the_limit_is_on_a_row_and_not_on_the_run():
    class Slow(Rule):
        def learn_one(self, x, y):
            time.sleep(0.003)

    assert run(Slow, probe=False, time_limit=0.5).unpredicted == 0


@pytest.mark.parametrize(
    "options",
    [
        {"label_delay": -1},
        {"warmup": 0.5},
        {"time_limit": "1"},
        {"time_limit": -1},
        {"probe": "no"},
    ],
)
def test_bad_options_are_refused(options):
    with pytest.raises(InputError, match=next(iter(options))):
        RunOptions(**options)


def test_a_warmup_must_leave_rows_to_score():
    with pytest.raises(InputError, match="warmup on"):
        run(Rule, warmup=len(ROWS))


def test_a_run_records_what_it_cost_and_what_the_scenario_says():
    trace = run("hoeffding-tree", keep_probabilities=True)
    assert trace.in_order
    assert trace.harmful is SHORT.schema.harmful
    assert trace.seconds > 0
    assert trace.model_bytes > run(Rule).model_bytes
    assert ((trace.probabilities > 0.5) == (trace.predictions == 1))[1:].all()


def test_a_run_without_probes_says_so():
    trace = run(Rule, probe=False)
    assert trace.probes is None
    assert "only the log" in trace.notes[-1]
    assert run(Rule, probe=None).notes == ()
