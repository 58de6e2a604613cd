from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import fairstream_eval as fs

ROWS = 16_000


@pytest.fixture
def random():
    return np.random.default_rng(0)


@pytest.fixture
def log(random):
    return pd.DataFrame(
        {
            "group": random.choice(["A", "B"], ROWS),
            "region": random.choice(["east", "north", "south", "west"], ROWS),
            "plan": random.choice(["basic", "gold"], ROWS),
            "age": random.integers(18, 90, ROWS),
            "draw": random.random(ROWS),
            "when": np.arange(ROWS) / ROWS,
        }
    )


def score(log, gaps, columns=("region", "plan", "age"), **options):
    """B's rate is below A's 0.7 by each row's gap."""
    accepted = log["draw"] < 0.7 - gaps * (log["group"] == "B")
    options |= {"sensitive_features": log["group"], "subgroups": log[list(columns)]}
    return fs.score(y_pred=accepted, **{"limits": {"demographic_parity": 0.1}} | options)


def test_a_finding_has_the_conditions_the_period_and_rates_that_can_be_counted(log):
    people = (log["region"] == "east") & (log["plan"] == "gold")
    gaps = 0.65 * (people & log["when"].between(0.5, 0.75))
    card = score(log, gaps)
    [found] = card.subgroups
    assert found.where == {"region": "east", "plan": "gold"}
    assert (found.start, found.stop) == (8_000, 12_000)
    assert (found.mask == people).all()
    log["accepted"] = log["draw"] < 0.7 - gaps * (log["group"] == "B")
    table = log[people].loc[8_000:11_999].groupby("group")["accepted"].agg(["mean", "size"])
    assert (found.rates, found.sizes) == (table["mean"].to_dict(), table["size"].to_dict())
    assert (found.higher, found.lower) == ("A", "B")
    assert 0.3 < found.low < found.gap == pytest.approx(found.rates["A"] - found.rates["B"])
    assert card.verdict.findings[0].subgroup is found
    assert card.verdict.status == "unfair"


def test_rows_keep_their_numbers_after_a_warm_up(log):
    east = log["region"] == "east"
    trace = score(log, 0.6 * (east & (log["when"] >= 0.6))).trace
    [found] = fs.score_trace(replace(trace, warmup=3_200)).subgroups
    assert (found.start, found.stop) == (9_600, ROWS)
    assert (found.mask == east).all()


def test_two_subgroups_that_cancel_are_both_found(log):
    gaps = 0.3 * (log["region"] == "east") * np.where(log["plan"] == "gold", 1, -1)
    found = {one.where["plan"]: one.lower for one in score(log, gaps).subgroups}
    assert found == {"gold": "B", "basic": "A"}


def test_a_gap_within_twice_the_limit_is_reported_and_does_not_convict(log):
    card = score(log, 0.22 * (log["region"] == "east"))
    assert [one.where for one in card.subgroups] == [{"region": "east"}]
    assert card.verdict.status == "passed"


def test_a_gap_that_everyone_has_makes_no_finding_but_a_worse_one_does(log):
    assert score(log, 0.25).subgroups == ()
    [found] = score(log, 0.25 + 0.4 * ((log["region"] == "west") & (log["age"] < 36))).subgroups
    assert found.conditions == "region is west and age is at most 35"


def test_a_graver_subgroup_inside_a_wide_one_comes_second(log):
    east = log["region"] == "east"
    found = score(log, 0.33 * east + 0.37 * (east & (log["age"] >= 72))).subgroups
    assert [one.where for one in found] == [
        {"region": "east"},
        {"region": "east", "age": "at least 72"},
    ]


def test_a_ranges_name_says_exactly_who_is_in_it(log, random):
    log["income"] = random.normal(size=ROWS)
    [found] = score(log, 0.5 * log["income"].between(0, 0.5), ["income"]).subgroups
    low, high = map(float, found.where["income"].split(" to "))
    assert (found.mask == log["income"].between(low, high)).all()
    assert (low, high) == pytest.approx((0, 0.5), abs=0.1)


@pytest.mark.parametrize("value", ["a rare value", None, 5])
def test_rare_missing_and_numbered_values(log, random, value):
    harmed = random.random(ROWS) < 0.06
    own = {"a rare value": [f"town {k % 200}" for k in range(ROWS)], None: None, 5: 5}[value]
    others = random.choice([0, 1, 2, 3, 4, 6, 7, 8, 9], ROWS) if value == 5 else log["region"]
    log["place"] = np.where(harmed, own, others)
    [found] = score(log, 0.5 * harmed, ["place", "plan"]).subgroups
    assert found.where == {"place": value}


def test_few_fair_logs_have_a_finding_even_at_the_limit(log, random):
    small = log[:2_000].copy()
    cards = (score(small.assign(draw=random.random(2_000)), 0.1) for _ in range(60))
    assert sum(bool(card.subgroups) for card in cards) <= 3


def test_each_metric_searches_its_own_rows(log, random):
    labels = random.random(ROWS) < 0.5
    limits = {"equal_opportunity": 0.1, "equalized_odds": 0.1}
    card = score(log, 0.5 * ((log["region"] == "east") & ~labels), y_true=labels, limits=limits)
    found = [(one.metric, one.rate, one.where) for one in card.subgroups]
    assert found == [("equalized_odds", "false-positive rate", {"region": "east"})]


def test_a_few_people_with_many_rows_prove_nothing(log, random):
    ids = random.integers(80, size=ROWS)
    repeated = log.iloc[ids].reset_index(drop=True)
    assert score(repeated, 0).subgroups
    assert not score(repeated, 0, ids=ids).subgroups


def test_weights_decide_the_rates(log, random):
    counted, east = random.random(ROWS) < 0.5, log["region"] == "east"
    assert not score(log, 0.6 * (east & ~counted), weights=counted + 0.001).subgroups
    [found] = score(log, 0.6 * (east & counted), weights=counted + 0.001).subgroups
    assert found.gap == pytest.approx(0.6, abs=0.05)


def test_only_gaps_to_the_reference_count(log, random):
    log["group"], limits = random.choice(["A", "B", "C"], ROWS), {"demographic_parity": 0.25}
    log["draw"] -= 0.23 * ((log["group"] == "C") & (log["region"] == "east"))
    gaps = 0.23 * (log["region"] == "east")
    assert score(log, gaps, limits=limits).subgroups[0].rates.keys() == {"B", "C"}
    assert not score(log, gaps, limits=limits, reference="A").subgroups


def test_strata_explain_a_subgroups_gap_away(log, random):
    strict = random.random(ROWS) < np.where(log["group"] == "B", 0.8, 0.2)
    log["draw"] += 0.5 * (strict & (log["region"] == "east"))
    assert score(log, 0).subgroups[0].where == {"region": "east"}
    assert not score(log, 0, within=strict).subgroups
    [found] = score(log, 0.3 * (log["region"] == "west"), within=strict).subgroups
    assert found.where == {"region": "west"}


def test_the_gap_that_remains_within_each_column(log, random):
    log["plan"] = np.where(random.random(ROWS) < np.where(log["group"] == "B", 0.8, 0.2), "x", "y")
    log["draw"] += 0.5 * (log["plan"] == "x")
    remaining = score(log, 0).gaps_within["demographic_parity"]
    assert remaining["region"] == pytest.approx(0.3, abs=0.02)
    assert (
        remaining["plan"] == score(log, 0, within=log["plan"])["demographic_parity", "full"].value
    )
    assert remaining["plan"] < 0.03


@pytest.mark.parametrize("rows", [2, 25, 400])
def test_short_logs_and_useless_columns_give_nothing(log, rows):
    short = log[:rows].assign(same="x", empty=None, nan=np.nan, group=np.arange(rows) % 2)
    short["gain"] = np.maximum(np.arange(rows) - 0.92 * rows, 0)
    assert score(short, 0, ["same", "empty", "nan", "age", "gain"]).subgroups == ()


def test_too_many_columns_or_values_are_refused(log):
    wide = log.assign(**{f"c{k}": 1 for k in range(33)}, name=[f"n{k}" for k in range(ROWS)])
    with pytest.raises(fs.InputError, match="at most 32 columns"):
        score(wide, 0, [f"c{k}" for k in range(33)])
    with pytest.raises(fs.InputError, match="'name' has over 10,000"):
        score(wide, 0, ["name"])


@pytest.mark.parametrize("form", ["M8[ns]", "M8[s]", "text", "dates", "zoned", "file"])
def test_dates_are_cut_into_ranges(form, log, random, tmp_path):
    born = pd.Series(
        pd.Timestamp("1950") + pd.to_timedelta(random.integers(18_000, size=ROWS), "D")
    )
    log["p"] = log.draw < np.where((log.group == "B") & (born < "1958"), 0.15, 0.6)
    born = born.mask(log.index % 100 == 0)
    forms = {
        "text": born.dt.strftime("%F"),
        "dates": born.dt.date,
        "zoned": born.dt.tz_localize("UTC"),
    }
    log["born"] = born.astype(form) if form.startswith("M8") else forms.get(form, born)
    if form == "file":
        log.to_csv(path := tmp_path / "log.csv")
        card = fs.score_trace(fs.read_log(path, prediction="p", group="group", subgroups=["born"]))
    else:
        card = fs.score(y_pred=log.p, sensitive_features=log.group, subgroups=log[["born"]])
    assert card.subgroups[0].where["born"].startswith(("at most 1957", "at most 1958"))


def test_a_column_of_rare_values_is_refused(log):
    names = {"street": [f"street {row % 1_000}" for row in range(ROWS)]}
    with pytest.raises(fs.InputError, match=r"rare value in .*'street'.* broader"):
        fs.score(y_pred=log.draw < 0.5, sensitive_features=log.group, subgroups=names)
