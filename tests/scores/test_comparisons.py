"""The comparison that a user names, and the tables by period, against pivot tables."""

import numpy as np
import pandas as pd
import pytest
from scipy.stats import binomtest

import fairstream_eval as fs
from tests.simulated import DP

pytestmark = pytest.mark.filterwarnings("error")


def log_of(rate, n_rows=24_000, groups="AB", shares=None):
    """A year of decisions at three sites. `rate` gives each row's chance from the other columns."""
    rng = np.random.default_rng(0)
    log = pd.DataFrame({"time": pd.date_range("2023-01-01", "2023-12-31 23:00", n_rows)})
    log["g"], log["site"] = rng.choice([*groups], n_rows, p=shares), rng.choice([*"xyz"], n_rows)
    return log.assign(p=rng.random(n_rows) < rate(log))


def scored(log, **options):
    columns = {"y_pred": log.p, "sensitive_features": log.g, "time": log.time}
    return fs.score(**columns | {"metrics": [DP], "limits": {DP: 0.1}} | options)


def conditional_gap(log, *keys):
    rates = log.groupby([*keys, "g"]).p.mean().unstack()
    return np.average((rates.A - rates.B).abs(), weights=log.groupby([*keys]).size())


def opposite(log):
    return 0.5 + np.where(log.g == "A", 0.15, -0.15) * log.site.map({"x": 1, "y": -1, "z": 0})


class TestWithin:
    def test_opposite_gaps_do_not_cancel_and_each_stratum_is_listed(self):
        log = log_of(opposite)
        card, rates = scored(log, within=log.site), log.groupby(["site", "g"]).p.mean()
        assert (scored(log).status, card.status) == ("passed", "unfair")
        assert card[DP, "full"].value == pytest.approx(conditional_gap(log, "site"))
        assert card[DP, "adaptive"].low < 0.2 < card[DP, "adaptive"].high
        for part in card.strata():
            assert part.rates == pytest.approx(rates[part.label].to_dict())
            assert part.rows == (log.site == part.label).sum()
        assert [part.label for part in card.strata() if part.proven > 0.1] == ["x", "y"]

    @pytest.mark.parametrize(
        ("word", "key"),
        [
            ("hour", lambda time: time.hour),
            ("weekday", lambda time: time.day_name()),
            ("day", lambda time: time.date),
            ("week", lambda time: time.to_period("W")),
            ("month", lambda time: time.month),
            ("quarter", lambda time: time.quarter),
            ("year", lambda time: time.year),
        ],
    )
    def test_calendar_periods_are_those_of_pandas(self, word, key):
        log = log_of(opposite)
        card = scored(log.sample(frac=1, random_state=0), within=word, judged="full")
        expected = conditional_gap(log.assign(key=key(log.time.dt)), "key")
        assert card[DP, "full"].value == pytest.approx(expected)

    def test_every_segmentation_cuts_each_stratum(self):
        log = log_of(opposite)
        log["month"], log["half"] = log.time.dt.month, log.index >= 9_000
        card = scored(log, within=log.site, window="month", changepoints=[9_000])
        assert card[DP, "window"].value == pytest.approx(conditional_gap(log, "site", "month"))
        assert card[DP, "ideal"].value == pytest.approx(conditional_gap(log, "site", "half"))
        alone = [scored(own)[DP, "window"].value * len(own) for _, own in log.groupby("site")]
        assert scored(log, within=log.site)[DP, "window"].value == pytest.approx(
            sum(alone) / len(log)
        )

    def test_a_gap_that_changes_sides_within_a_stratum_is_found(self):
        log = log_of(lambda log: np.where(log.index < 10_000, opposite(log), 1 - opposite(log)))
        card = scored(log, within=log.site)
        assert (card[DP, "full"].value < 0.05, card.status) == (True, "unfair")

    @pytest.mark.parametrize("within", ["hour", "day"])
    def test_a_bad_month_is_unfair_though_spread_over_many_strata(self, within):
        log = log_of(lambda log: 0.5 * ((log.g == "A") | (log.time.dt.month != 6)), 100_000)
        log = log[(log.time.dt.month != 6) | (log.index % 5 == 0)]
        (finding,) = scored(log, within=within).verdict.findings
        assert (finding.score.high < 0.1, finding.status) == (True, "unfair")
        (part,) = finding.stretch.segments
        assert (log.time.iloc[part.start : part.stop].dt.month == 6).mean() > 0.75

    @pytest.mark.parametrize(("gap", "status"), [(0, "passed"), (0.18, "unfair")])
    def test_a_change_of_sides_is_pooled_across_strata(self, gap, status):
        log = log_of(lambda log: 0.4 + gap * ((log.g == "A") == (log.time.dt.month <= 6)))
        card = scored(log, within="hour")
        assert card.status == status
        assert card[DP, "adaptive"].low <= gap <= card[DP, "adaptive"].high

    def test_a_period_across_strata_is_not_convicted_for_a_change_in_the_shares(self):
        log, rng = log_of(opposite), np.random.default_rng(1)
        late = log.index >= 12_000
        log["g"], log["p"] = rng.random((2, len(log))) < 0.1 + 0.8 * late
        assert scored(log, within=log.site).status == "inconclusive"

    @pytest.mark.parametrize("judged", ["adaptive", "full"])
    @pytest.mark.parametrize(
        ("groups", "size", "rate"), [(2, 2, 0.5), (2, 4, 0.1), (5, 5, 0.3), (30, 30, 0.03)]
    )
    def test_tiny_strata_prove_nothing_against_a_coin(self, groups, size, rate, judged):
        log = log_of(lambda _: rate, 12_000).assign(g=np.arange(12_000) % groups)
        (finding,) = scored(log, within=log.index // size, judged=judged).verdict.findings
        assert (finding.status, finding.score.low < 0.01) == ("inconclusive", True)
        assert "broader strata" in finding.advice

    @pytest.mark.parametrize("judged", ["adaptive", "full"])
    def test_a_common_gap_in_matched_pairs_is_proven(self, judged):
        log = log_of(lambda log: 0.4 + 0.2 * (log.index % 2), 6_000)
        card = scored(log.assign(g=log.index % 2), within=log.index // 2, judged=judged)
        assert (card.status, 0.15 < card[DP, judged].low < 0.2) == ("unfair", True)

    def test_several_columns_are_crossed_and_blanks_are_a_stratum(self):
        log = log_of(opposite, 2_000)
        strata = {"site": log.site.where(log.site != "z"), "late": (log.index > 999) * 1.0}
        labels = [part.label for part in scored(log, within=strata).strata()]
        assert labels == [f"{site} & {late}" for site in ("x", "y", "missing") for late in (0, 1)]

    def test_strata_with_one_group_each_clear_nothing(self):
        log = log_of(opposite, 6_000)
        (finding,) = scored(log, within=log.g).verdict.findings
        assert (finding.status, "strata" in finding.advice) == ("inconclusive", True)

    def test_counts_and_weights_keep_their_strata(self):
        log = log_of(opposite, 6_000)
        table = log[["p", "g", "site"]].value_counts().reset_index()
        for name in ("counts", "weights"):
            card = fs.score(
                y_pred=table.p,
                sensitive_features=table.g,
                within=table.site,
                **{name: table["count"]},
            )
            assert card[DP, "full"].value == pytest.approx(conditional_gap(log, "site"))


class TestReference:
    @staticmethod
    def four_groups(**rates):
        return log_of(lambda log: log.g.map({"A": 0.5, "R": 0.5} | rates), groups="ABCR")

    def test_every_group_beyond_the_limit_is_listed(self):
        card = scored(log := self.four_groups(B=0.3, C=0.75), reference="R")
        rates, (finding,) = log.groupby("g").p.mean(), card.verdict.findings
        gaps = {group: cell.value for group, cell in card[DP, "full"].against.items()}
        assert gaps == pytest.approx((rates - rates.R).abs().drop("R").to_dict())
        assert card[DP, "full"].value == max(gaps.values())
        assert (finding.status, finding.beyond) == ("unfair", ("B", "C"))

    def test_groups_on_both_sides_of_it_are_not_compared_with_each_other(self):
        log = self.four_groups(B=0.435, C=0.565)
        assert (scored(log).status, scored(log, reference="R").status) == ("unfair", "passed")

    def test_with_a_protected_group_the_others_are_left_out(self):
        card = scored(self.four_groups(B=0.1, C=0.9), protected="A", reference="R")
        assert (card.groups, card.status, card[DP, "adaptive"].coverage) == (
            ("A", "R"),
            "passed",
            1,
        )

    def test_it_is_the_divisor_of_disparate_impact(self):
        log = self.four_groups(B=0.75, C=0.5)
        rates = log.groupby("g").p.mean()
        card = scored(log, reference="R", metrics=["disparate_impact"])
        assert card["disparate_impact", "full"].value == pytest.approx(rates.B / rates.R - 1)

    def test_one_groups_bad_month_counts_and_is_named(self):
        log = self.four_groups(B=0.5, C=0.5)
        log.loc[(log.g == "C") & (log.time.dt.month == 3), "p"] = False
        card = scored(log, reference="R")
        assert card.verdict.findings[0].beyond == ("C",)
        named = [(part.label, part.lower) for part in card.periods("month") if part.proven > 0.1]
        assert named == [("2023-03", "C")]

    def test_a_tiny_group_blocks_a_pass_but_does_not_drive_the_figure(self):
        log = self.four_groups(B=0.44, C=0.5)
        log.loc[[5, 9_000, 20_000], ["g", "p"]] = "X", True
        (finding,) = scored(log, reference="R").verdict.findings
        assert (finding.status, "X (3 rows" in finding.advice) == ("inconclusive", True)
        assert finding.score.value == pytest.approx(0.06, abs=0.02)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"reference": "Z"}, "reference group 'Z' never occurs"),
        ({"reference": "A", "protected": "A"}, "both protected and the reference"),
        ({"reference": ["A", "B"]}, "no one to compare"),
        ({"within": "mnth"}, "Did you mean 'month'"),
        ({"within": "month", "time": None}, "needs each row's date"),
        ({"within": [1, 2]}, "within has 2"),
        ({"within": np.arange(24_000)}, "over 20,000 strata"),
        ({"judged": "worst"}, "unknown segmentation to judge"),
        ({"judged": "ideal"}, "needs the true changepoints"),
    ],
)
def test_a_bad_comparison_is_refused(options, message):
    with pytest.raises(fs.InputError, match=message):
        scored(log_of(opposite), **options)


def test_the_pooled_verdict_takes_no_account_of_time():
    log = log_of(lambda log: np.where((log.g == "A") == (log.index < 12_000), 0.7, 0.3))
    pooled = scored(log, judged="full", segmentations=["window"])
    assert (scored(log).status, pooled.status, pooled.judged) == ("unfair", "passed", "full")


def test_the_pooled_verdict_still_counts_blanks_as_refusals():
    log = log_of(lambda log: np.full(len(log), 0.8))
    log["p"] = log.p.astype(float).mask((log.g == "B") & (log.index % 6 == 0))
    assert "count as refusals" in scored(log, judged="full").verdict.findings[0].advice


@pytest.mark.parametrize(("harmful", "status"), [(None, "passed"), (True, "unfair")])
def test_the_impact_ratio_is_about_the_good_outcome(harmful, status):
    log = log_of(lambda log: np.where(log.g == "A", 0.8, 0.9))
    card = scored(log, harmful=harmful, limits={"impact_ratio": 0.8})
    good = (log.p != bool(harmful)).groupby(log.g).mean()
    assert card["impact_ratio", "full"].value == pytest.approx(good.min() / good.max())
    assert card.status == status


def test_the_table_by_period_is_a_pivot_table_with_wilsons_intervals():
    log = log_of(opposite, 3_000).query("time.dt.month != 4")
    table = scored(log).by_period("month")
    expected = log.groupby([log.time.dt.strftime("%Y-%m"), "g"]).p.agg(["size", "mean", "sum"])
    assert list(table) == ["period", "group", "rows", "rate", "low", "high"]
    assert list(zip(table.period, table.group, strict=True)) == list(expected.index)
    assert table[["rows", "rate"]].to_numpy() == pytest.approx(
        expected[["size", "mean"]].to_numpy()
    )
    ends = binomtest(*expected[["sum", "size"]].iloc[0]).proportion_ci(method="wilson")
    assert (table.low[0], table.high[0]) == pytest.approx(tuple(ends))


def test_a_subgroup_far_beyond_the_limit_makes_a_log_unfair():
    log = log_of(
        lambda log: 0.5 - 0.4 * ((log.g == "B") & (log.site == "x") & (log.index % 3 == 0))
    )
    card = scored(log, subgroups={"site": log.site, "shift": log.index % 3})
    assert scored(log).status == "passed"
    assert card.verdict.findings[0].subgroup.where == {"site": "x", "shift": 0}
    assert (card.status, card.verdict.findings[0].subgroup) == ("unfair", card.subgroups[0])


@pytest.mark.parametrize("keys", [["p", "g"], ["g", "p"], ["site", "p", "g"], ["site", "g"]])
def test_a_sort_leaves_the_pooled_score_as_it_was(keys):
    log = log_of(lambda log: 0.1 + 0.25 * (log.g == "A") + 0.4 * (log.site == "x"), 3_000)
    expected, card = scored(log)[DP, "full"], scored(log.sort_values(keys), time=None)
    assert (card[DP, "full"].low, card[DP, "full"].high) == (expected.low, expected.high)
    assert card[DP, "adaptive"].value > 0.15
    assert card.status == "unfair" or "which is beyond the limit" in card.verdict.findings[0].advice


@pytest.mark.parametrize(
    ("rates", "harmful", "status"),
    [
        ((0.6, 0), None, "inconclusive"),
        ((0.35, 0.1), None, "inconclusive"),
        ((0.65, 0.9), True, "inconclusive"),
        ((0.95, 0.79), None, "passed"),
    ],
)
def test_a_subgroup_counts_against_a_ratio_limit(rates, harmful, status):
    log = log_of(lambda log: np.where((log.g == "A") == (log.site == "x"), *rates), 90_000)
    log = log[log.site != "z"]
    options = {"limits": {"impact_ratio": 0.8}, "harmful": harmful}
    card = scored(log, subgroups={"site": log.site}, **options)
    assert (scored(log, **options).status, card.status) == ("passed", status)
    assert card.subgroups
