import pytest

from fairstream_eval.errors import InputError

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
