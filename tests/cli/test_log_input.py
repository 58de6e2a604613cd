import shlex
from argparse import ArgumentParser
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from fairstream_eval.cli import log_input, main
from fairstream_eval.errors import InputError
from fairstream_eval.tables.trace_files import save_trace

LOG = "log.csv --prediction p"


@pytest.fixture(autouse=True)
def log(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("log.csv").write_text("g,age,p,risk\na,20,1,low\nb,25,0,mid\nc,70,1,high\n")


def parse(words):
    log_input.add_arguments(parser := ArgumentParser())
    return parser.parse_args(shlex.split(words))


def read(words):
    return log_input.read(parse(words))


def test_several_protected_values_form_one_group():
    save_trace(read(f"{LOG} --group g"), "log.trace")
    for source in (f"{LOG} --group g", "log.trace"):
        trace = read(f"{source} --protected a --protected c")
        assert [trace.group_names[code] == trace.protected for code in trace.groups] == [1, 0, 1]


@pytest.mark.parametrize(
    ("flag", "harmful"), [("", None), ("--harmful", True), ("--beneficial", False)]
)
def test_harm_is_known_only_when_it_is_stated(flag, harmful):
    assert read(f"{LOG} --group g {flag}").harmful is harmful


@pytest.mark.parametrize(
    ("words", "predictions"),
    [("--positive mid --positive high", [0, 1, 1]), ("--positive mid --one-vs-rest", [0, 1, 0])],
)
def test_classes_against_the_rest(words, predictions):
    assert read(f"log.csv --prediction risk --group g {words}").predictions.tolist() == predictions


def test_bands_make_groups_of_numbers():
    trace = read(f"{LOG} --group age --bands 25,60 --protected 'below 25'")
    assert trace.group_names == ("below 25", "25 to below 60", "60 or more")
    assert read(f"{LOG} --group g --group age --bands age=25").group_names[0] == "a & below 25"


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (f"{LOG} --group age --bands 25,000", "rising numbers"),
        (f"{LOG} --group age --group g --bands 25", "whose bands"),
        ("log.csv --prediction risk --group g", "third value"),
        ("log.csv --group g", "columns with --prediction"),
    ],
)
def test_doubtful_words_are_refused(words, message):
    with pytest.raises(InputError, match=message):
        read(words)


@pytest.mark.parametrize("words", ["other.csv log.csv", ".", "other.csv --prediction-file log.csv"])
def test_a_report_does_not_land_on_the_input(words):
    with pytest.raises(InputError, match="the log"):
        log_input.check_output(parse(words), "log.csv")


def test_a_file_laid_out_like_compas_takes_one_command(capsys):
    random = np.random.default_rng(0)
    races = random.choice(list("ABCDEF"), 4_000, p=[0.5, 0.34, 0.09, 0.06, 0.005, 0.005])
    scores = np.clip(random.integers(1, 8, 4_000) + 3 * (races == "A"), 1, 10)
    days = np.datetime64("2013-01-01") + random.integers(730, size=4_000).astype("m8[D]")
    outcomes = (random.random(4_000) < scores / 10).astype(int)
    frame = pd.DataFrame(dict(enumerate([days, races, scores, outcomes, scores])))
    frame.to_csv("compas.csv", header=["day", "race", "decile", "recid", "decile"], index=False)
    words = "--prediction decile --threshold 5 --label recid --group race --time day --harmful"
    assert main(["score", "compas.csv", *words.split(), "--limit=0.1"]) == 1
    assert "unfair" in capsys.readouterr().out.lower()
