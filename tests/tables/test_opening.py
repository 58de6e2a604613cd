import gzip
import subprocess
import sys

import pytest

from fairstream_eval.errors import InputError

CONTENT = "g,y\r\nZoë,1\r\n"


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
def test_another_encoding_is_read_only_on_request(cells, any_size, encoding):
    with pytest.raises(InputError, match=f"not UTF-8 text.*--encoding {encoding}") as refusal:
        cells(CONTENT.encode(encoding), "g")
    assert "\\x" not in str(refusal.value)
    assert cells(CONTENT.encode(encoding), "g", encoding=encoding) == [("line 2", "Zoë")]


@pytest.mark.parametrize("encoding", ["utf-88", "hex"])
def test_an_unknown_encoding_is_refused(cells, encoding):
    with pytest.raises(InputError, match="unknown encoding"):
        cells(CONTENT, "g", encoding=encoding)


@pytest.mark.parametrize("start", [b"", b"g,y\na,1\n"])
def test_an_endless_line_is_refused_before_its_end(cells, start):
    megabyte = gzip.compress(b"x" * 2**20)
    with pytest.raises(InputError, match="a line of over 16,777,216 bytes"):
        cells(gzip.compress(start) + megabyte * 20 + b"damage", "g", name="log.gz")


def test_arrow_is_imported_only_to_read_a_table():
    program = "import sys, fairstream_eval.tables; sys.exit('pyarrow' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", program], check=False).returncode == 0
