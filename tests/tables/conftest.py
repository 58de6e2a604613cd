import pytest

from fairstream_eval.tables import coding


@pytest.fixture
def as_large(monkeypatch):
    """Have small files read the way that large ones are."""
    monkeypatch.setattr(coding, "SMALL_BYTES", 0)
    monkeypatch.setattr(coding, "SAMPLE_ROWS", 3)
    monkeypatch.setattr(coding, "BATCH_ROWS", 1)
