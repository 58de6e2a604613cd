import numpy as np
import pandas as pd
import pytest

from fairstream_eval import read_log
from fairstream_eval.errors import InputError
from fairstream_eval.tables import reading, typed

pytestmark = pytest.mark.usefixtures("any_size")


def test_a_key_may_change_its_type_and_its_spelling(cells):
    content = '{"g":1.10}\n{}\n\n{"y":true,"g":1.1}\n{"g":"a","Y":"NA","z":[1]}\n{"g":1.10}\n'
    assert cells(content, "g", "y") == [
        ("line 1", "1.1", None),
        ("line 4", "1.1", "true"),
        ("line 5", "a", "NA"),
        ("line 6", "1.1", None),
    ]


@pytest.mark.parametrize("line", ['{"g":1} {"g":2}', '{"g":', "[1]", '{"g":"a"}}'])
def test_a_faulty_line_is_named(cells, line):
    with pytest.raises(InputError, match="line 3 "):
        cells(f'{{"g":1}}\n{{"g":1}}\n{line}\n{{"g":1}}\n', "g")


def test_a_long_regular_file_is_read_without_python_s_parser(tmp_path, monkeypatch):
    monkeypatch.setattr(reading, "BLOCK_BYTES", 100_000)
    monkeypatch.setattr(typed, "_read_slowly", None)
    random = np.random.default_rng(0)
    log = pd.DataFrame({"g": random.choice(["Zoë", "a, b"], 5_000), "s": random.random(5_000)})
    log = log.assign(y=random.choice([0, 1, np.nan], 5_000), id=2**62 + log.index // 2, more="[{")
    log.to_json(tmp_path / "log", orient="records", lines=True, double_precision=15)
    columns = {"group": "g", "prediction": "s", "threshold": 0.5, "label": "y", "ids": "id"}
    trace, expected = (read_log(source, **columns) for source in (tmp_path / "log", log))
    for name in ("group_names", "groups", "predictions", "labels", "labelled", "ids", "notes"):
        np.testing.assert_array_equal(getattr(trace, name), getattr(expected, name))


def test_a_key_that_is_spelt_otherwise_in_a_later_row_is_not_missing(cells):
    content = '{"g":1,"y":0}\n{"g":1,"Y":1}\n{"g":2}\n'
    assert [row[2] for row in cells(content, "g", "y")] == ["0", "1", None]


def test_a_long_id_beside_a_float_is_not_rounded(cells):
    content = f'{{"id":NaN}}\n{{"id":{2**60 + 1}}}\n'
    assert cells(content, "id")[1] == ("line 2", str(2**60 + 1))
