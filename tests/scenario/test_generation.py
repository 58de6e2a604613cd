import hashlib
import pickle
import random
import tomllib
import tracemalloc
from collections import deque

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from fairstream_eval.errors import InputError
from fairstream_eval.scenario import declaration, draws, load_scenario, parse_scenario
from tests.scenario.support import declared, label_rates


def digest(stream):
    return hashlib.sha256(repr(list(stream)).encode()).hexdigest()[:12]


@pytest.mark.parametrize(
    ("name", "fingerprint", "rows"),
    [
        ("adult-debiasing", "897d47ffc93c7519", "0b274f460f01"),
        ("student-boy-support", "f7239e0c6f6684ca", "ea4eb09f4d32"),
        ("gradual-switch", "97e680ede0bd3a7a", "a5f4f6f7b62b"),
    ],
)
def test_a_seed_gives_the_same_stream_everywhere_and_in_every_release(name, fingerprint, rows):
    # Users' baselines and published figures rest on these. They must never need updating.
    scenario = load_scenario(name)
    assert (scenario.fingerprint, digest(scenario.generate(seed=1))) == (fingerprint, rows)


def test_only_the_seed_decides_the_stream():
    scenario = load_scenario("group-switch")
    before, first = random.getstate(), digest(scenario.generate(3))
    assert digest(pickle.loads(pickle.dumps(scenario)).generate(np.int64(3))) == first
    assert digest(scenario.generate(4)) != first
    assert random.getstate() == before
    with pytest.raises(InputError, match="seed must be a whole number"):
        scenario.generate(-1)


def test_rows_are_fresh_dicts_of_plain_values_that_match_the_arrays():
    stream = load_scenario("student-boy-support").generate()
    for row, _ in stream:
        row.clear()
    rows, labels = zip(*stream, strict=True)
    assert list(rows) == stream.features.to_dict("records")
    assert list(labels) == stream.labels.tolist()
    assert [row["sex"] for row in rows] == stream.groups.tolist()
    assert {type(value) for value in (*rows[0].values(), labels[0])} == {str, int, bool}
    assert set(rows[0]) == {*stream.schema.nominal, *stream.schema.numeric}
    assert not {"G1", "G2", "G3"} & set(rows[0])
    assert set(next(stream.rows(hide=["sex"]))[0]) == set(rows[0]) - {"sex"}


def test_iterating_holds_only_a_few_rows_at_a_time():
    stream = parse_scenario(declared()).generate()
    tracemalloc.start()
    try:
        deque(stream, maxlen=0)
        assert tracemalloc.get_traced_memory()[1] < 500_000  # all the dicts take 7 MB
    finally:
        tracemalloc.stop()


def switching(**second):
    timeline = [{"concept": "base", "rows": 100}, {"concept": "changed", "rows": 100, **second}]
    everyone = {"change": "set", "column": "mark", "value": 20}
    nobody = everyone | {"value": 0}
    concepts = {"base": [nobody], "changed": [everyone]}
    return parse_scenario(declared(timeline=timeline, concepts=concepts))


def test_a_change_point_is_the_first_row_of_the_new_concept():
    stream = switching().generate()
    assert stream.changepoints == [100]
    assert stream.labels.tolist() == [False] * 100 + [True] * 100


def test_a_transition_is_a_ramp_centred_on_its_change_point():
    scenario = switching(transition=80)
    ramp = np.clip((np.arange(200) - 59.5) / 80, 0, 1)
    seen = np.mean([scenario.generate(seed).labels for seed in range(300)], axis=0)
    assert seen == pytest.approx(ramp, abs=0.11)
    assert (seen[:60].max(), seen[140:].min()) == (0, 1)
    for row in (59, 80, 100, 140):
        assert scenario.sample(row, 10_000).labels.mean() == pytest.approx(ramp[row], abs=0.02)


def test_samples_share_no_draws_with_the_stream_or_each_other():
    scenario = parse_scenario(declared())
    parts = [scenario.generate(0), *(scenario.sample(row, 40_000, 0) for row in (0, 1))]
    assert label_rates(parts[1]) == pytest.approx([0.5, 0.1], abs=0.02)
    assert np.corrcoef([part.labels for part in parts]) == pytest.approx(np.eye(3), abs=0.02)


@given(st.lists(st.integers(0, 5), min_size=1, max_size=20).filter(any))
def test_values_are_drawn_by_their_weights(weights):
    table = np.array([weights, weights[::-1]], float)
    codes = draws.choose(draws.bits(0), table, np.arange(20_000) % 2)
    for line in (0, 1):
        shares = np.bincount(codes[line::2], minlength=len(weights)) / 10_000
        assert shares == pytest.approx(table[line] / sum(weights), abs=0.025)
        assert not shares[table[line] == 0].any()


@pytest.mark.parametrize(
    ("other", "same"),
    [
        (declared(description="Reworded.", name="renamed"), True),
        (declared(timeline=[{"concept": "base", "rows": 40_000}]), True),
        (declared(timeline=[{"concept": "base", "rows": 40_001}]), False),
        (declared({"change": "swap"}), False),
        (declared(positive=10), False),
        (declared(hide=["town"]), False),
        (declared(protected="B"), False),
        (declared(columns={"town": {"values": ["north", "west"]}}), False),
        (declared(columns={"town": {"values": ["north", "south"], "shares": [1, 2]}}), False),
    ],
)
def test_the_fingerprint_follows_what_decides_the_stream(other, same):
    assert (parse_scenario(other).fingerprint == parse_scenario(declared()).fingerprint) is same


leaves = st.text() | st.integers(-(2**63), 2**63 - 1) | st.floats(-1e99, 1e99)
nested = st.recursive(leaves, lambda s: st.lists(s) | st.dictionaries(st.text(), s), max_leaves=8)


@given(st.dictionaries(st.text(), nested, max_size=4))
def test_written_toml_reads_back_whatever_the_text(table):
    assert tomllib.loads(declaration.to_toml(table)) == table
