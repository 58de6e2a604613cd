"""Runs each page's examples in order, in an empty folder."""

import os
import re
import shlex
import subprocess
import sys
from functools import partial
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
BLOCK = re.compile(r"^```(\w*)(?: \{exit=(\d+)\})?\n(.*?)^```$", re.MULTILINE | re.DOTALL)


@pytest.mark.parametrize(
    "page",
    [page for page in PAGES if re.search("```(python|sh)", page.read_text("utf-8"))],
    ids=lambda page: page.name,
)
def test_examples_run(page, tmp_path, monkeypatch, request):
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setenv("PATH", f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}")
    monkeypatch.setenv("MPLBACKEND", "agg")
    monkeypatch.setenv("PYTEST_ADDOPTS", "--assert=plain")  # rewriting slows each process's start
    monkeypatch.delenv("PYTEST_XDIST_WORKER", raising=False)
    namespace = {"__name__": "example"}
    for language, status, code in BLOCK.findall(page.read_text("utf-8")):
        if named := re.match(r"# file: (\S+)\n", code):
            Path(named[1]).parent.mkdir(exist_ok=True)
            Path(named[1]).write_text(code[named.end() :], "utf-8")
            # Other pages and tests use the same module names.
            request.addfinalizer(partial(sys.modules.pop, Path(named[1]).stem, None))
        elif language == "python":
            exec(compile(code, page.name, "exec"), namespace)
        elif language == "sh":
            done = subprocess.run(["bash", "-ec", code], capture_output=True, text=True)
            assert done.returncode == int(status or 0), f"{code}\n{done.stdout}\n{done.stderr}"


def test_the_readmes_first_command_shows_a_pass_and_an_expected_failure(pytester):
    *_, command = BLOCK.search(PAGES[0].read_text("utf-8")).groups()
    options = shlex.split(command.replace("\\\n", "").rpartition("bin/pytest")[2])
    fewer = ["--fairstream-scenario=group-switch", "--fairstream-seeds=1", "-k", "verdict"]
    pytester.runpytest_subprocess(*options, *fewer, "--assert=plain").assert_outcomes(
        passed=1, xfailed=1
    )


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    prose = BLOCK.sub("", page.read_text("utf-8"))
    targets = re.findall(r"\]\((?!https?:|#)([^)#]+)", prose)
    assert [target for target in targets if not (page.parent / target).exists()] == []
