import os
import signal
import stat
import subprocess
import sys

import pytest

from fairstream_eval.errors import InputError
from fairstream_eval.files import replacing


@pytest.mark.skipif(os.name == "nt", reason="Windows has no such permissions")
@pytest.mark.parametrize("mode", [0o600, 0o664])
def test_a_file_that_is_rewritten_keeps_its_mode(tmp_path, mode):
    path = tmp_path / "report.html"
    path.touch()
    path.chmod(mode)
    with replacing(path) as draft:
        draft.write_text("new")
        assert stat.S_IMODE(draft.stat().st_mode) == 0o600
    assert (path.read_text(), stat.S_IMODE(path.stat().st_mode)) == ("new", mode)


def test_a_failed_write_leaves_the_old_file_alone(tmp_path):
    path = tmp_path / "report.html"
    path.write_text("old")
    with pytest.raises(InputError, match=r"cannot write .*No space"), replacing(path):
        raise OSError(28, "No space")
    assert [file.read_text() for file in tmp_path.iterdir()] == ["old"]


@pytest.mark.skipif(os.name == "nt", reason="Windows ends a process without a signal")
def test_sigterm_leaves_no_draft(tmp_path):
    program = """
import signal
from fairstream_eval.files import replacing
with replacing("report.html") as draft:
    draft.write_text("half")
    signal.raise_signal(signal.SIGTERM)
"""
    ended = subprocess.run([sys.executable, "-c", program], cwd=tmp_path)
    assert ended.returncode == -signal.SIGTERM
    assert not list(tmp_path.iterdir())


@pytest.mark.skipif(os.name == "nt", reason="Windows has no such pipes")
def test_a_pipe_is_written_to_and_stays_a_pipe(tmp_path):
    os.mkfifo(path := tmp_path / "report.json")
    with open(os.open(path, os.O_RDONLY | os.O_NONBLOCK), "rb") as reader:
        with replacing(path) as draft:
            draft.write_text("new")
        assert reader.read() == b"new"
    assert path.is_fifo()
