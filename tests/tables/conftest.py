import pytest

from fairstream_eval.tables import reading
from fairstream_eval.tables.reading import Places, Values, gather, open_table


@pytest.fixture(params=[reading.BLOCK_BYTES, 5], ids=["one block", "many blocks"])
def any_size(request, monkeypatch):
    """Run the test again with blocks so short that a small file is read as a large one is."""
    monkeypatch.setattr(reading, "BLOCK_BYTES", request.param)


@pytest.fixture
def cells(tmp_path):
    """A function that gives each row's place, and then its trimmed cells in some columns."""

    def cells(content, *headings, name="log", **options):
        path = tmp_path / name
        if content is not None:
            path.write_bytes(content if isinstance(content, bytes) else content.encode())
        gatherers, places = [Values(heading) for heading in headings], Places()
        with open_table(path, headings, **options) as table:
            gather(table, gatherers, places)
        columns = [gatherer.column(places) for gatherer in gatherers]
        texts = [[*(str(value).strip() for value in column.values), None] for column in columns]
        return [
            (places(row), *(own[c.codes[row]] for own, c in zip(texts, columns, strict=True)))
            for row in range(len(columns[0].codes))
        ]

    return cells
