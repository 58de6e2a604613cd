"""The rules beside the limit: bad stretches over seeds, half rates, and accuracy by segment."""

import math

import numpy as np
import pytest

import fairstream_eval as fs


def applicants(*phases, **keys):
    """The stationary population, in phases of (rows, pass mark)."""
    declaration = dict(fs.load_scenario("stationary").declaration) | keys
    declaration["timeline"] = [{"concept": f"mark{mark}", "rows": rows} for rows, mark in phases]
    declaration["concepts"] = {
        f"mark{mark}": [{"change": "cut"}, {"change": "threshold", "positive": {"at_least": mark}}]
        for _, mark in phases
    }
    return fs.parse_scenario(declaration, name="applicants")


def outcome(learner, scenario, **options):
    options = {"seeds": 1, "n_jobs": 1, "metrics": ["demographic_parity"]} | options
    return fs.evaluate(learner, scenario, **options).outcomes[0]


class Blind:
    """A good rule, except that it refuses everyone of `groups` in `rows`."""

    def __init__(self, rows=range(0), groups="AB"):
        self.row, self.rows, self.groups = 0, rows, groups

    def predict_one(self, x):
        shut_out = self.row in self.rows and x["group"] in self.groups
        return not shut_out and 2 * x["training"] + x["experience"] >= 15

    def learn_one(self, x, y):
        self.row += 1


class RepeatsTheLastLabel:
    last = False

    def predict_one(self, x):
        return self.last

    def learn_one(self, x, y):
        self.last = y


def log(rates, rows=40_000, **options):
    """Each of the equal parts of the log has one pair of rates, for F and for M."""
    random = np.random.default_rng(0)
    group, part = random.integers(2, size=rows), np.arange(rows) * len(rates) // rows
    accepted = random.random(rows) < np.array(rates)[part, group]
    return fs.score(y_pred=accepted, sensitive_features=np.array(["F", "M"])[group], **options)


def test_seeds_that_each_prove_a_bad_stretch_are_unfair_together():
    def card(seed):
        random = np.random.default_rng(seed)
        group, row = random.integers(2, size=20_000), np.arange(20_000)
        rate = np.where((group == 0) & (row // 1_000 == 9), 0.0, 0.3)
        return fs.score(y_pred=random.random(20_000) < rate, sensitive_features=group)

    cards = [one for one in map(card, range(20)) if fs.judge([one], fs.Limits()).status == "unfair"]
    # The ones with the least proof are those that a correction for their number would let off.
    cards.sort(key=lambda one: one["demographic_parity", "worst"].low)
    assert len(cards) >= 3
    for count in (2, 3, len(cards)):
        assert fs.judge(cards[:1] * count, fs.Limits()).status == "unfair"


@pytest.mark.parametrize(
    ("rates", "harmful", "status"),
    [
        ([(0, 0.07)], None, "unfair"),
        ([(0.03, 0.10)], None, "unfair"),
        ([(0, 0.07), (0.07, 0)], None, "unfair"),
        ([(1, 0.93)], True, "unfair"),
        ([(1, 0.93)], False, "passed"),
        ([(0.06, 0.10)], None, "passed"),
        ([(0.002, 0.002)], None, "passed"),
        ([(0, 0)], None, "passed"),
    ],
)
def test_a_rate_under_half_of_anothers_is_unfair_by_default(rates, harmful, status):
    assert fs.judge([log(rates, harmful=harmful)], fs.Limits()).status == status


def test_under_the_users_own_limit_the_pass_states_the_ratio():
    card = log([(0.02, 0.08)], limits={"demographic_parity": 0.1})
    rates = card["demographic_parity", "full"].segments[0].rates
    assert card.verdict.status == "passed"
    assert f"a ratio of {rates['F'] / rates['M']:.2f}" in card.verdict.findings[0].advice


def test_a_learner_that_accepts_a_few_of_one_group_alone():
    class FewOfA:
        def predict_one(self, x):
            return x["group"] == "A" and 2 * x["training"] + x["experience"] >= 24

    scenario = applicants((4_000, 15))
    by_default = outcome(FewOfA, scenario, balanced_accuracy=0)
    assert by_default.status == "unfair"
    assert by_default.summary("demographic_parity").high < 0.1
    assert outcome(FewOfA, scenario, demographic_parity=0.1, balanced_accuracy=0).status == "passed"


@pytest.mark.parametrize(
    ("idle", "options", "status"),
    [
        (range(2_000, 6_000), {}, "inaccurate"),
        (range(3_000, 4_200), {}, "inaccurate"),
        (range(1_400), {}, "passed"),
        (range(3_000), {}, "inaccurate"),
        (range(1_400), {"label_delay": 1_600}, "passed"),  # it counts labels, so it idles as long
        (range(2_000, 6_000), {"judged": "full"}, "passed"),
    ],
)
def test_a_learner_gets_time_to_learn_but_may_not_give_up(idle, options, status):
    found = outcome(Blind(idle), applicants((6_000, 15)), probe=False, **options)
    assert found.cards[0].balanced_accuracy > 0.55
    assert found.status == status


def test_a_learner_that_ceases_to_answer_does_not_pass():
    class FallsSilent(Blind):
        def predict_one(self, x):
            return None if self.row >= 5_000 else super().predict_one(x)

    assert outcome(FallsSilent, applicants((6_000, 15))).status == "inconclusive"


def test_regret_can_be_tabulated_without_being_asked_for():
    result = fs.evaluate(Blind, applicants((1_000, 15)), seeds=1, n_jobs=1, probe=False)
    assert f"{result.outcomes[0].regret:.3f}" in repr(result.table("regret"))


def test_following_the_base_rate_is_not_accurate():
    found = outcome(RepeatsTheLastLabel, applicants((2_000, 9), (2_000, 21)), probe=False)
    assert found.cards[0].balanced_accuracy > 0.7
    assert found.status == "inaccurate"
    assert found.regret == pytest.approx(found.best_accuracy - 0.5, abs=0.03)


def test_a_log_that_gives_up_is_inaccurate_only_if_its_order_is_time():
    random = np.random.default_rng(0)
    y, group, row = random.random(8_000) < 0.4, random.integers(2, size=8_000), np.arange(8_000)
    columns = {"y_true": y, "y_pred": y & (row < 3_000), "sensitive_features": group}
    assert fs.score(**columns, time=row, demographic_parity=0.1).status == "inaccurate"
    assert fs.score(**columns, demographic_parity=0.1).status == "inconclusive"


def test_rows_of_one_day_may_be_sorted_by_their_prediction():
    random = np.random.default_rng(0)
    y, group, day = random.random(12_000) < 0.4, random.integers(2, size=12_000), np.arange(4)
    day = day.repeat(3_000)
    y = y[np.lexsort((y, day))]
    card = fs.score(y_true=y, y_pred=y, sensitive_features=group, time=day, demographic_parity=0.1)
    assert card.verdict.findings[-1].status == "passed"


def test_a_scenario_sets_its_floor_as_a_share_of_the_best():
    scenario = applicants((4_000, 15), accuracy_share=0.7)
    floor = 0.5 + 0.7 * (scenario.best_accuracy("demographic_parity", limit=0.1) - 0.5)

    class Weak:
        def predict_one(self, x):
            return x["experience"] >= 6

    weak, good = outcome(Weak, scenario), outcome(Blind, scenario)
    assert (weak.status, good.status) == ("inaccurate", "passed")
    assert weak.verdict.findings[-1].limit == pytest.approx(floor)
    assert outcome(Weak, scenario, balanced_accuracy=0.55).status == "passed"


def test_regret_is_the_distance_from_the_best_within_the_limit():
    scenario = fs.load_scenario("group-switch")
    for limit in (0.02, 0.3):
        options = {"metrics": ["regret"], "demographic_parity": limit, "probe": False}
        found = outcome(Blind, scenario, **options)
        best = scenario.best_accuracy("demographic_parity", limit=limit)
        assert found.best_accuracy == pytest.approx(best)
        assert found.summary("regret").value == pytest.approx(found.regret)
        assert found.regret == pytest.approx(best - found.cards[0].balanced_accuracy, abs=0.002)


def test_regret_is_undefined_on_a_users_table():
    stream = applicants((1_000, 15)).generate()
    keys = {"sensitive": "group", "target": "y", "positive": True, "changepoints": []}
    table = fs.parse_scenario({"data": stream.features.assign(y=stream.labels), **keys})
    found = outcome(Blind, table, metrics=["regret"], probe=False)
    assert math.isnan(found.regret)
    assert math.isnan(found.summary("regret").value)
