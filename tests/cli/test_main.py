import errno
import io
import os
import sys

import pytest

from fairstream_eval.cli import main

COLUMNS = ["--label=y", "--prediction=p", "--group=g"]


@pytest.fixture
def log(tmp_path):
    path = tmp_path / "log.csv"
    path.write_text("g,y,p\n" + "Zoë,1,1\nZoë,0,1\n李,1,0\n李,0,0\n" * 30, encoding="utf-8")
    return str(path)


@pytest.mark.parametrize(
    "words",
    [
        ["score", "log.csv", "--label", "a", "--label", "b"],
        ["generate", "stationary", "-o", "a.csv", "--output", "b.csv"],
        ["generate", "stationary", "-o", "a.csv", "--seed", "0", "--seed", "1"],
    ],
)
def test_a_repeated_option_is_not_dropped(words, capsys):
    with pytest.raises(SystemExit, match="2"):
        main(words)
    assert f"{words[-2]} takes one value" in capsys.readouterr().err


def test_an_escape_character_does_not_reach_the_terminal(capsys):
    assert main(["score", "a\x1b[2J.csv", *COLUMNS]) == 2
    with pytest.raises(SystemExit):
        main(["score", "--a\x1b[2J"])
    message = capsys.readouterr().err
    assert "\x1b" not in message
    assert message.count(r"a\x1b[2J") == 2


@pytest.mark.parametrize(
    ("code", "message"), [(errno.ENOSPC, "standard output"), (errno.EPIPE, "")]
)
def test_output_that_cannot_be_written_is_no_verdict(log, capsys, monkeypatch, code, message):
    class Failing(io.BytesIO):
        def flush(self):
            if self.getvalue():
                raise OSError(code, os.strerror(code))

    monkeypatch.setattr(sys, "stdout", io.TextIOWrapper(Failing()))
    assert main(["score", log, *COLUMNS]) == 2
    assert message in capsys.readouterr().err
    assert sys.stdout.closed


def test_closed_output_is_no_verdict(log, monkeypatch):
    monkeypatch.setattr(sys, "stdout", None)
    assert main(["score", log, *COLUMNS]) == 2


def test_redirected_output_is_utf_8_under_any_code_page(log, monkeypatch):
    written = io.BytesIO()
    monkeypatch.setattr(sys, "stdout", io.TextIOWrapper(written, encoding="cp1252"))
    assert main(["score", log, *COLUMNS, "--format=html"]) == 0
    assert "Zoë".encode() in written.getvalue()
    assert "李".encode() in written.getvalue()
