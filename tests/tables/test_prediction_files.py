import pytest

from fairstream_eval.errors import InputError
from fairstream_eval.tables.logs import read_log

# MOA writes a class as its position in the header, so here 0 stands for the label 1.
STREAM = "@relation r\n@attribute g {a,b}\n@attribute y {1,0}\n@data\na,1,\nb,0,\na,?,\nb,1,\n"


@pytest.fixture
def read(tmp_path):
    def read(content, **options):
        (tmp_path / "stream.arff").write_text(STREAM)
        (tmp_path / "out").write_text(content)
        options = {"label": "y", "group": "g", "prediction_file": tmp_path / "out"} | options
        return read_log(tmp_path / "stream.arff", **options)

    return read


@pytest.mark.parametrize(
    ("content", "options"),
    [
        ("0,0\n0,1\n1, ? \n1,0\n", {}),
        ("1\n1\n0\n0", {"label": None}),
        ("0.9\n0.5\n0.1\n0.2\n", {"threshold": 0.5}),
        ("row,guess\n0,1\n1,1\n2,0\n3,0\n", {"prediction": "guess"}),
    ],
)
def test_predictions_are_joined_to_their_stream(read, content, options):
    assert read(content, **options).predictions.tolist() == [1, 1, 0, 0]


@pytest.mark.parametrize(
    ("content", "options", "message"),
    [
        ("1\n1\n0\n", {}, "3 predictions, but the stream has 4 rows"),
        ("", {}, "0 predictions"),
        ("guess\n1\n1\n0\n0\n", {}, "first line is a header"),
        ("0,0\n0,1\n1,?\n1,0\n" * 2, {}, "MOA adds to a file"),
        ("0,0\n0,1\n1,?\n1,1\n", {}, "true class in line 4 .* column 'y' in line 8"),
        ("0,0\n0,1\n1,?\n2,0\n", {}, "line 4 .* predicts '2'"),
        ("0,0\n0,1\n1,?\n1,0\n", {"label": None}, "--label"),
        ("0.1,0.9\n" * 4, {"threshold": 0.5}, "several columns"),
    ],
)
def test_predictions_that_may_be_for_other_rows_are_refused(read, content, options, message):
    with pytest.raises(InputError, match=message):
        read(content, **options)
