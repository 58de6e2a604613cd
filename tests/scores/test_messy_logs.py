"""Verdicts on logs that break an assumption. benchmarks/accuracy.py measures their error rates."""

import math

import numpy as np
import pytest

import fairstream_eval as fs
from benchmarks import messy_logs
from tests.simulated import DP, card, cell

pytestmark = pytest.mark.filterwarnings("error")
# Their rows cannot show the truth: a group is missing or tiny, or the order shows other gaps.
NEVER_CLEARED = {
    "sorted by label",
    "group in a batch of its own",
    "stray groups",
    "one of many groups ahead",
}
# No stretch of 500 rows proves their gap.
NEVER_PROVEN = {
    "refusals left blank",
    "group in a batch of its own",
    "sorted by score",
    "sorted by label",
    "quota",
    "rapid flips",
    "shifts with opposite gaps",
    "cycle that hides a gap",
}


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def finding(log, limits=None, **options):
    return fs.judge([card(log, **options)], limits or fs.Limits(balanced_accuracy=0)).findings[0]


@pytest.mark.parametrize(
    "kind", [kind for kind in messy_logs.KINDS if kind != "cycle that hides a gap"]
)
def test_a_fair_log_passes_if_its_rows_can_tell(kind, rng):
    found = finding(messy_logs.KINDS[kind](rng, 50_000, 0))
    assert found.status != "unfair" if kind in NEVER_CLEARED else found.status == "passed"


@pytest.mark.parametrize("kind", messy_logs.KINDS)
def test_an_unfair_log_never_passes(kind, rng):
    found = finding(messy_logs.KINDS[kind](rng, 50_000, 0.3))
    assert found.status != "passed" if kind in NEVER_PROVEN else found.status == "unfair"


@pytest.mark.parametrize(
    ("kind", "words"),
    [
        ("sorted by score", "Over the whole log"),
        ("refusals left blank", "have no prediction"),
        ("group in a batch of its own", "rows of group 2"),
        ("quota", "swings back"),
    ],
)
def test_the_advice_names_the_cause(kind, words, rng):
    assert words in finding(messy_logs.KINDS[kind](rng, 20_000, 0.3)).advice


def test_a_pass_must_hold_when_blanks_count_as_refusals(rng):
    groups = rng.integers(2, size=50_000)
    log = messy_logs.decide(rng, groups, 0.8)
    log["y_pred"][(groups == 1) & (rng.random(50_000) < 0.15)] = np.nan
    assert "count as refusals" in finding(log).advice
    assert finding(log, harmful=True).status == "passed"  # a blank is then a flag, as most rows are


def test_a_pooled_gap_that_no_stretch_has_is_for_the_user_to_settle(rng):
    period = np.repeat([0, 1], 10_000)
    log = messy_logs.decide(rng, (rng.random(20_000) < 0.2 + 0.6 * period) * 1, 0.2 + 0.5 * period)
    found, whole = finding(log, time=np.arange(20_000)), cell(log, segmentation="full")
    assert found.status == "inconclusive"
    for words in (f"{whole.value:.3f}", f"{found.score.value:.3f}", "within settles it"):
        assert words in found.advice
    assert finding(log, within=period).status == "passed"
    assert finding(log, judged="full").status == "unfair"


def test_a_sample_of_very_many_people_tells_how_alike_their_rows_are(rng):
    ids = rng.integers(300_000, size=1_200_000)
    log = messy_logs.reordered(messy_logs.steady(rng, 300_000, 0.1), ids)
    plain, counted = cell(log, segmentation="full"), cell(log, segmentation="full", ids=ids)
    design_effect = np.square(np.bincount(ids)).sum() / len(ids)
    widening = (counted.high - counted.low) / (plain.high - plain.low)
    assert widening == pytest.approx(math.sqrt(design_effect), rel=0.02)


def test_the_long_runs_of_a_common_group_are_no_people(rng):
    rates = np.repeat(rng.uniform(0.02, 0.3, 20), 2_000)
    log = messy_logs.decide(rng, (rng.random(40_000) < 0.005) * 1, rates)
    (segment,) = cell(log, segmentation="full").segments
    assert np.ptp(segment.intervals["0"]) < 0.012


def test_people_with_many_rows_count_as_far_as_their_rows_are_alike(rng):
    ids = rng.integers(200, size=20_000)
    alike = messy_logs.reordered(messy_logs.steady(rng, 200, 0), ids)
    fresh = messy_logs.decide(rng, alike["sensitive_features"], 0.5)
    assert finding(alike, ids=ids).status == "inconclusive"
    assert finding(fresh, ids=ids).status == "passed"


class TestWorstStretch:
    def test_it_makes_a_log_unfair_whose_average_is_within_the_limit(self, rng):
        groups, shut_out = rng.integers(2, size=12_000), np.arange(12_000) // 1_000 == 7
        log = messy_logs.decide(rng, groups, np.where(shut_out & (groups == 1), 0, 0.5))
        found = finding(log)
        assert (found.status, found.score.high < 0.1) == ("unfair", True)
        (stretch,) = found.stretch.segments
        assert 6_900 < stretch.start < stretch.start + 500 <= stretch.stop < 8_100
        assert stretch.rates == pytest.approx({"0": 0.5, "1": 0}, abs=0.06)
        assert cell(log, "disparate_impact", "worst").value > 0.85
        assert finding(log, fs.Limits(balanced_accuracy=0, worst_factor=5)).status == "passed"
        assert finding(log, worst_rows=3_000).status == "passed"

    def test_its_lower_end_allows_for_the_search(self, rng):
        cells = [cell(messy_logs.steady(rng, 6_000, 0.2), segmentation="worst") for _ in range(40)]
        assert np.mean([each.value for each in cells]) > 0.21
        assert max(each.low for each in cells) < 0.2

    def test_a_change_in_the_groups_shares_is_no_bad_stretch(self, rng):
        groups = (rng.random(20_000) < np.repeat([0.1, 0.9], 10_000)) * 1
        log = messy_logs.decide(rng, groups, np.repeat([0.1, 0.9], 10_000))
        assert cell(log, segmentation="worst").low == 0

    def test_nor_is_one_under_a_drifting_rate(self, rng):
        groups = (rng.random(20_000) < np.repeat([0.02, 0.5], [4_000, 16_000])) * 1
        log = messy_logs.decide(rng, groups, np.linspace(0, 1, 20_000))
        assert cell(log, segmentation="worst").low == 0

    def test_a_few_people_with_hundreds_of_rows_are_none(self, rng):
        for _ in range(5):
            rows = np.where(rng.random(10_000) < 0.0004, 700, 1)
            log = messy_logs.reordered(
                messy_logs.steady(rng, 10_000, 0), np.repeat(range(10_000), rows)
            )
            assert finding(log).status != "unfair"

    def test_blanks_in_place_of_its_refusals_block_a_pass(self, rng):
        log = messy_logs.steady(rng, 50_000, 0)
        log["y_pred"][(log["sensitive_features"] == 0) & (np.arange(50_000) // 1_500 == 9)] = np.nan
        assert "one stretch is far beyond" in finding(log).advice

    def test_a_short_log_has_none(self, rng):
        assert math.isnan(cell(messy_logs.steady(rng, 499, 0.5), segmentation="worst").value)


class TestSmallGroups:
    @staticmethod
    def with_strays(rng, gap):
        log = messy_logs.steady(rng, 20_000, gap)
        log["sensitive_features"][[3_000, 9_000, 9_500, 17_000]] = 7
        log["y_pred"][log["sensitive_features"] == 7] = 1
        return log

    @pytest.mark.parametrize("segmentation", ["full", "adaptive", "worst"])
    def test_they_erase_no_proven_gap(self, rng, segmentation):
        found = cell(self.with_strays(rng, 0.3), segmentation=segmentation)
        assert found.low > 0.25
        assert (found.segments[0].higher, found.segments[0].lower) == ("1", "0")

    def test_they_do_not_drive_the_value(self, rng):
        assert cell(self.with_strays(rng, 0.1)).value == pytest.approx(0.1, abs=0.02)

    @pytest.mark.parametrize("least", [5, 0.001])
    def test_they_are_named_and_can_be_left_out(self, rng, least):
        log = self.with_strays(rng, 0)
        advice = finding(log).advice
        assert "clear 7 (4 rows" in advice
        assert "min_group_size=5" in advice
        assert "a limit of" not in advice
        assert finding(log, min_group_size=least).status == "passed"
        assert "7 (4 rows)" in card(log, min_group_size=least).notes[-1]

    def test_the_protected_group_is_never_left_out(self, rng):
        with pytest.raises(fs.InputError, match="nothing to compare"):
            card(self.with_strays(rng, 0), protected=7, min_group_size=5)

    def test_a_group_without_answers_blocks_a_pass_but_erases_no_gap(self, rng):
        groups = rng.integers(3, size=20_000)
        for gap, status in [(0, "inconclusive"), (0.2, "unfair")]:
            log = messy_logs.decide(rng, groups, 0.4 + gap * groups)
            log["y_pred"][groups == 2] = np.nan
            assert finding(log).status == status


def test_a_log_without_labels_is_judged_on_parity_alone(rng):
    log = messy_logs.steady(rng, 20_000, 0) | {"y_true": None}
    verdict = fs.judge([scored := fs.score(**log)], fs.Limits())
    assert verdict
    assert verdict.notes == ("the log has no labels, so accuracy was not judged",)
    assert {each.metric for each in scored} == {DP, "disparate_impact"}
    with pytest.raises(fs.InputError, match="needs labels"):
        fs.judge([scored], fs.Limits({"equal_fpr": 0.1}))


def test_labels_for_the_accepted_alone_show_neither_accuracy_nor_error_rates(rng):
    log = messy_logs.decide(rng, rng.integers(2, size=20_000), 0.9)
    scored = fs.score(**log | {"y_true": np.where(log["y_pred"], log["y_true"], np.nan)})
    verdict = fs.judge([scored], fs.Limits())
    assert verdict
    assert "accuracy was not judged" in verdict.notes[0]
    (found,) = fs.judge([scored], fs.Limits({"equal_opportunity": 0.1})).findings
    assert (found.status, "errors are not known" in found.advice) == ("inconclusive", True)


@pytest.mark.parametrize(("quotas", "status"), [(1, "passed"), (2, "inconclusive")])
def test_a_hidden_gap_counts_if_most_seeds_show_it(quotas, status, rng):
    logs = [messy_logs.quota(rng, 10_000, 0.3 * (seed < quotas)) for seed in range(3)]
    assert fs.judge(list(map(card, logs)), fs.Limits(balanced_accuracy=0)).status == status


def test_only_a_pass_is_true(rng):
    for n_rows, gap in [(300, 0), (5_000, 0.3)]:
        assert not fs.judge([card(messy_logs.steady(rng, n_rows, gap))], fs.Limits())


@pytest.mark.parametrize(("branches", "copies"), [(1, 1), (3, 1), (3, 2)])
def test_sorting_within_each_day_hides_no_bad_month(rng, branches, copies):
    days, groups = np.arange(36_000) // 100, rng.integers(2, size=36_000)
    log = messy_logs.decide(rng, groups, np.where((days // 30 == 5) & (groups == 1), 0, 0.5))
    rows = np.lexsort([log["y_pred"], rng.integers(branches, size=36_000), days]).repeat(copies)
    found = finding(messy_logs.reordered(log, rows), time=days[rows])
    assert found.status == "unfair"


def test_a_cycle_that_hides_a_gap_withholds_the_pass_and_leaves_the_figure(rng):
    day = np.arange(30_000) % 100 < 50
    groups = (rng.random(30_000) < np.where(day, 0.75, 0.25)) * 1
    log = messy_logs.decide(rng, groups, np.where(day, 0.6, 0.3) - 0.15 * (groups - 0.5))
    found = finding(log, time=np.arange(30_000) // 100)
    assert (found.status, found.score.high < 0.1) == ("inconclusive", True)
    assert "--within hour" in found.advice
    assert finding(log, within=day).status == "unfair"
    assert finding(log, judged="full").status == "passed"


@pytest.mark.parametrize("period", [20, 100])
def test_a_gap_that_changes_sides_within_a_stretch_withholds_the_pass(period, rng):
    groups, signs = rng.integers(2, size=60_000), np.arange(60_000) // period % 2 * 2 - 1
    found = finding(messy_logs.decide(rng, groups, 0.5 + 0.3 * signs * (groups - 0.5)))
    assert found.status == "inconclusive"
