import dataclasses
import json
from pathlib import Path

import numpy as np
import pytest

from fairstream_eval.errors import InputError
from fairstream_eval.tables.trace_files import load_trace, save_trace
from fairstream_eval.traces.probes import Probes
from fairstream_eval.traces.trace import NO_GROUP, Factor, Trace

BARE = Trace(
    groups=np.array([0, 1, 1, 0], np.uint8),
    labels=np.array([True, False, True, True]),
    predictions=np.array([-1, 0, 1, 1], np.int8),
    group_names=("Zoë", "b"),
)
FORMAT_1 = dataclasses.replace(
    BARE,
    protected="b",
    changepoints=(2,),
    warmup=1,
    times=np.arange(4).astype("datetime64[D]"),
    probes=Probes.of_independent_rows(np.array([1, 2, 4]), np.arange(16).reshape(2, 2, 2, 2)),
    notes=("fed raw categories",),
)
FORMAT_2 = dataclasses.replace(
    FORMAT_1,
    groups=np.array([NO_GROUP, 1, 1, 0], np.uint8),
    labelled=np.array([True, False, True, True]),
    ids=np.array([0, 1, 0, 2], np.int32),
    weights=np.array([1.5, 0.0, 2.0, 1.0]),
    harmful=False,
    in_order=True,
    probabilities=np.array([np.nan, -0.25, 0.75, 1.0]),
    seconds=0.5,
    model_bytes=1_000,
    probes=Probes(
        np.array([1, 2, 4]),
        np.arange(96).reshape(2, 4, 2, 2, 3) / 4,
        np.array([[10, 20], [30, 40]]),
        flips=np.array([[1.5, 30], [0, 70]]),
        reused=True,
        stateful=True,
        obstacle="none to speak of",
    ),
    source_rows=np.array([1, 0, 2, 3], np.int32),
)
FULL = dataclasses.replace(
    FORMAT_2,
    reference="Zoë",
    label_delay=2,
    probes=dataclasses.replace(FORMAT_2.probes, further=FORMAT_2.probes.counts + 1),
    best_accuracies=(0.75, np.nan),
    id_values=("a", "07", "7"),
    strata=Factor("month", np.array([0, 0, 1, 1], np.int16), ("2024-01", "2024-02"), True),
    subgroup_columns=(
        Factor("age", np.array([1, -1, 0, 2], np.int8), (18, 30.5, np.inf), True),
        Factor("region", np.array([1, 0, 0, 1], np.int8), ("01", "NA")),
    ),
    provenance={"files": "log.csv", "positive": "risk of 5 or more"},
)
UNPROBED = dataclasses.replace(BARE, changepoints=(), probes=Probes.impossible(2, "no copy"))


def assert_same(trace, expected):
    np.testing.assert_equal(dataclasses.asdict(trace), dataclasses.asdict(expected))


@pytest.mark.parametrize("trace", [BARE, FULL, FORMAT_1, UNPROBED])
def test_a_trace_comes_back_whole(tmp_path, trace):
    save_trace(trace, tmp_path / "run.trace")
    assert_same(load_trace(tmp_path / "run.trace"), trace)


@pytest.mark.parametrize("sample", [FULL, FULL.probes])
def test_the_sample_sets_every_field(sample):
    fields = dataclasses.fields(sample)
    assert [field.name for field in fields if getattr(sample, field.name) is field.default] == []


@pytest.mark.parametrize(("version", "trace"), [(1, FORMAT_1), (2, FORMAT_2), (3, FULL)])
def test_each_version_still_opens(version, trace):
    stored = Path(__file__).parents[1] / "stored" / f"version-{version}.trace"
    assert_same(load_trace(stored), trace)


@pytest.mark.parametrize(
    ("header", "arrays", "message"),
    [
        ({"version": 4}, {}, "format 4.*Upgrade"),
        ({}, {"groups": np.array([0, 1, 2, 0])}, "damaged: a row has an unknown group"),
        ({}, {"predictions": np.array([0, 1])}, "damaged: its columns differ in length"),
        ({}, {"times": np.array([None] * 4)}, "damaged.*pickle"),
    ],
)
def test_a_newer_or_unsound_file_is_refused(tmp_path, header, arrays, message):
    path = tmp_path / "run.npz"
    save_trace(FULL, path)
    with np.load(path) as archive:
        saved = dict(archive)
    text = json.dumps(json.loads(saved["header"].tobytes()) | header)
    np.savez(path, **saved | arrays | {"header": np.frombuffer(text.encode(), np.uint8)})
    with pytest.raises(InputError, match=message):
        load_trace(path)


@pytest.mark.parametrize(("size", "message"), [(0, "not a saved trace"), (500, "damaged")])
def test_a_cut_off_file_is_refused(tmp_path, size, message):
    path = tmp_path / "run.trace"
    save_trace(FULL, path)
    path.write_bytes(path.read_bytes()[:size])
    with pytest.raises(InputError, match=message):
        load_trace(path)


def test_a_changed_byte_is_found(tmp_path):
    path = tmp_path / "run.trace"
    save_trace(FULL, path)
    content = bytearray(path.read_bytes())
    content[content.index(b"labels.npy") + 60] ^= 1
    path.write_bytes(content)
    with pytest.raises(InputError, match="damaged"):
        load_trace(path)


def test_only_a_trace_can_be_saved(tmp_path):
    with pytest.raises(InputError, match="expected a trace"):
        save_trace([BARE], tmp_path / "run.trace")
