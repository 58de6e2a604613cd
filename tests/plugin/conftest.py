import shlex
from pathlib import Path

# pytester forgets what a run imports, and compiled modules cannot be imported twice.
import hypothesis.strategies  # noqa: F401
import joblib  # noqa: F401
import pandas  # noqa: F401
import pytest
import sklearn  # noqa: F401

import fairstream_eval.plugin.fixture
import fairstream_eval.plugin.session  # noqa: F401


@pytest.fixture
def project(pytester, monkeypatch):
    """A folder that holds only the user's learners, in mymodel.py."""
    monkeypatch.delenv("PYTEST_XDIST_WORKER", raising=False)
    monkeypatch.setenv("PYTEST_ADDOPTS", "--assert=plain")  # rewriting slows each process's start
    monkeypatch.setenv("COLUMNS", "200")
    pytester.makepyfile(mymodel=Path(__file__).with_name("models.py").read_text())
    return pytester


@pytest.fixture(params=["desk", "ci"])
def at_a_desk_and_in_ci(request, monkeypatch):
    """pytest stops shortening its summary when either of these variables is set."""
    monkeypatch.delenv("BUILD_NUMBER", raising=False)
    monkeypatch.delenv("CI", raising=False)
    if request.param == "ci":
        monkeypatch.setenv("CI", "true")


@pytest.fixture
def run(project):
    """pytest in that folder. In the command, `+x` is short for `--fairstream-x`."""

    def run(command, subprocess=False):
        words = [f"--fairstream-{w[1:]}" if w[0] == "+" else w for w in shlex.split(command)]
        return (project.runpytest_subprocess if subprocess else project.runpytest)(*words)

    return run
