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
        ("1\n1\n0\n", {}, "3 predictions for 4 rows"),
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


def test_moa_s_class_for_no_votes_is_no_prediction_if_no_row_has_it(read):
    trace = read("0,1\n1,2\n2,?\n1,1\n")
    assert trace.predictions.tolist() == [-1, 1, 0, 1]
    assert any("no votes" in note for note in trace.notes)


@pytest.fixture
def join(tmp_path, any_size):
    def join(content, people=("7", "8", "9", "10"), **options):
        lines = (f"{person},{group}\n" for person, group in zip(people, "aabb", strict=True))
        (tmp_path / "log.csv").write_text("id,g\n" + "".join(lines))
        (tmp_path / "out.csv").write_text(content.replace(" ", "\n"))
        options = {"group": "g", "prediction": "p", "ids": "id"} | options
        return read_log(tmp_path / "log.csv", prediction_file=tmp_path / "out.csv", **options)

    return join


@pytest.mark.parametrize(
    ("content", "options", "expected", "note"),
    [
        ("ID,p 10,0 7,1 9,0 8,1", {}, [1, 1, 0, 0], "joined on 'id'"),
        ("id,p 10,.1 7,.9 9, 8,.6", {"threshold": 0.5}, [1, 1, -1, 0], "joined"),
        ("id,p 10,0 7,1 8,1", {}, [1, 1, -1, 0], "1 rows have none"),
        ("id,p 10,0 7,1 x,maybe 9,0 8,1", {}, [1, 1, 0, 0], "1 for other ids were left out"),
        ("id,p 7,1 7,0 8,0 7,1", {"people": "7787"}, [1, 0, 0, 1], ""),
        ("id,p 10,0 7,1 9,0 6,1 8,1", {}, [1, 1, 0, 0], "1 for other ids"),
        ("id,p 1.5E+20,1 2,0 3,0 4,0", {"ids": None}, [1, 0, 0, 0], ""),
        ("row,p 4,1 3,0 2,0 1,0", {}, [1, 0, 0, 0], ""),
        ("id,g,p 7,a,1 8,a,0 9,b,0 10,b,0", {"ids": None}, [1, 0, 0, 0], ""),
    ],
)
def test_a_file_with_the_log_s_ids_is_joined_on_them(join, content, options, expected, note):
    trace = join(content, **options)
    assert trace.predictions.tolist() == expected
    assert note in "".join(trace.notes)


@pytest.mark.parametrize(
    ("content", "options", "message"),
    [
        ("id,p 10,0 7,1 9,0 8,1 7,0", {}, r"line 3 of .*out\.csv is repeated"),
        ("id,p 8,0 7,1 7,0 7,1", {"people": "7787"}, "line 2 of the log is repeated"),
        ("id,p 10,0 ,1 9,0 8,1", {}, r"line 3 of .*out\.csv is missing"),
        ("id,p 07,0 08,1 09,0 10,1", {}, "3 of its ids are not in the log.*spelt alike"),
        ("id,p 10,0 7,1 9,0 8,1", {"ids": None}, "another order .* 'id' shows in line 2.*--id"),
        ("id,g,p 7,b,0 7,a,1 7,a,0 7,b,1", {"people": "7777"}, "another order .* 'g'"),
        ("id,p 10,0 7,1 9,0 8,0.5", {}, r"'0\.5' in line 5 of .*out\.csv"),
        ("id,p", {}, "0 predictions"),
    ],
)
def test_a_file_that_cannot_be_joined_is_refused(join, content, options, message):
    with pytest.raises(InputError, match=message):
        join(content, **options)
