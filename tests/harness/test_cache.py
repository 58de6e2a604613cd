import importlib
import os
import pickle
import sqlite3
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import pandas as pd
import pytest

import fairstream_eval as fs
from fairstream_eval.harness import cache, schedule
from fairstream_eval.harness.settings import Settings
from tests.learners.small import switch
from tests.plugin.models import Fair, logged_runs

SHORT = switch(50, 50)
# Only its last row shows its answer, and it loads that answer then, so a replay cannot tell.
MODEL = """
{top}
class Model:
    def __init__(self, seed):
        self.seed, self.row = seed, 0
    def learn_one(self, x, y):
        self.row += 1
    def predict_one(self, x):
        if self.row < 99:
            return False
        with open("runs.log", "a") as log:
            log.write(f"{{self.seed}} 0\\n")
        {inside}
        return {answer}
"""


class Logged(Fair):
    """Leaves a line for each run that gets past the rows that are replayed."""

    def __init__(self, seed, log="runs.log"):
        self.seed, self.log, self.row = seed, log, 0

    def learn_one(self, x, y):
        self.row += 1
        if self.row == 99:
            with open(self.log, "a") as file:
                file.write(f"{self.seed} 0\n")


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    yield tmp_path
    forget_modules()


def forget_modules():
    """As in a new process."""
    for name in [name for name in sys.modules if name.startswith("own_")]:
        del sys.modules[name]
    importlib.invalidate_caches()


def evaluate(learner=Logged, scenario=SHORT, **options):
    """The result, and the seeds that were really run."""
    Path("runs.log").unlink(missing_ok=True)
    options = {"seeds": 1, "probe": False, "n_jobs": 1, "cache": "runs"} | options
    options.setdefault("metrics", ["demographic_parity"])
    return fs.evaluate(learner, scenario, **options), sorted(seed for seed, _ in logged_runs())


def answer(**options):
    result, seeds = evaluate("own_model:Model", **options)
    return bool(result.outcomes[0].runs[0].trace.predictions[-1]), bool(seeds)


def test_a_hit_gives_the_same_result_with_no_worker_and_no_scoring(monkeypatch):
    options = {"seeds": 2, "probe": None, "n_jobs": None, "limits": {"demographic_parity": 1}}
    cold, seeds = evaluate(**options)
    assert set(seeds) == {0, 1}
    monkeypatch.setattr(schedule, "_open_pool", None)
    monkeypatch.setattr(Settings, "score", lambda *_: pytest.fail("scored again"))
    warm, seeds = evaluate(**options)
    assert seeds == evaluate({"renamed": Logged}, **options)[1] == []
    for name, result in {"cold.json": cold, "warm.json": warm}.items():
        result.report(name)
    assert Path("cold.json").read_text() == Path("warm.json").read_text()


def test_other_scoring_options_give_other_scores():
    def windows(rate, **options):
        result, _ = evaluate(metrics=[fs.Metric("own", rate)], segmentations=["window"], **options)
        return result.outcomes[0].cards[0]["own", "window"].segments

    def positive(tp, fp, fn, tn):
        return tp + fp, tp + fp + fn + tn

    assert [len(windows(positive)), len(windows(positive, window=50))] == [1, 2]
    assert windows(positive)[0].rates != windows(lambda tp, fp, fn, tn: (tp, tp + fn))[0].rates


def test_only_what_decides_a_run_makes_it_run_again():
    assert evaluate(metrics=["demographic_parity", "roc_auc"])[1]
    assert evaluate(limits={"equal_fpr": 0.3}, window=20)[1] == []
    assert evaluate(seeds=[0, 5])[1] == [5]
    assert evaluate(label_delay=1)[1] == [0]
    assert evaluate(scenario=switch(50, 51))[1] == [0]
    assert evaluate(fs.load_learner(Logged, params={"log": "./runs.log"}))[1] == [0]


def test_another_release_of_a_library_or_of_this_package_runs_again(monkeypatch):
    evaluate()
    release = cache._release
    monkeypatch.setattr(cache, "_release", lambda name: "new" if name == "numpy" else release(name))
    assert [evaluate()[1], evaluate()[1]] == [[0], []]
    monkeypatch.setattr(cache, "_own_source", lambda: "new")
    assert evaluate()[1] == [0]


@pytest.mark.parametrize(
    ("top", "inside", "value", "file", "text"),
    [
        ("import own_helper", "", "own_helper.YES", "own_helper.py", "YES = {}"),
        ("", "from own_helper import YES", "YES", "own_helper.py", "YES = {}"),
        ("", "from own_package import outer", "outer.YES", "own_package/inner.py", "YES = {}"),
        ("from pathlib import Path", "", "Path('w' + 'x').read_text() == 'True'", "wx", "{}"),
        ("YES = open('w' + 'x').readline() == 'True'", "", "YES", "wx", "{}"),
    ],
    ids=["imported", "imported late", "relative import", "file", "file read on import"],
)
@pytest.mark.filterwarnings("ignore::ResourceWarning")
def test_an_edit_to_anything_that_the_learner_loads_is_a_new_run(top, inside, value, file, text):
    Path("own_model.py").write_text(MODEL.format(top=top, inside=inside, answer=value))
    Path("own_package").mkdir()
    Path("own_package/outer.py").write_text("from .inner import YES")
    for written, ran in [(True, True), (True, False), (False, True), (False, False)]:
        Path(file).write_text(text.format(written))
        Path("own_rival.py").write_text(f"edit = {written, ran}")
        forget_modules()
        assert answer(seeds=2) == (written, ran)


@pytest.mark.parametrize(
    "value",
    [
        "tried(Path('data', YES)) == '1'",
        "any(file.read_text() == '1' for file in Path('data').iterdir())",
        "any(Path(file).read_text() == '1' for file in glob.glob('data/*.txt'))",
        "open('data/' + YES, 'a').close() or Path('data', YES).read_text() == '1'",
    ],
    ids=["tried", "in a listed folder", "in a searched folder", "appended to"],
)
def test_a_file_that_appears_or_changes_is_a_new_run(value):
    top = "import glob; from pathlib import Path; YES = 'yes.txt'\ndef tried(file):\n"
    top += "    try: return file.read_text()\n    except OSError: pass"
    Path("own_model.py").write_text(MODEL.format(top=top, inside="", answer=value))
    Path("data").mkdir()
    assert answer() == (False, True)
    for text in ("1", "no"):
        Path("data/yes.txt").write_text(text)
        assert [answer(), answer()] == [(text == "1", True), (text == "1", False)]


def test_a_learner_that_answers_by_a_count_in_a_file_runs_every_time():
    top = "from pathlib import Path; FILE = Path('count.txt')"
    inside = "FILE.write_text(str(count := int(FILE.read_text()) + 1))"
    Path("own_model.py").write_text(MODEL.format(top=top, inside=inside, answer="count == 1"))
    Path("count.txt").write_text("0")
    assert [answer(), answer()] == [(True, True), (False, True)]


def test_a_patch_to_a_library_is_a_new_run(monkeypatch):
    from river.tree import HoeffdingTreeClassifier

    def answers():
        result, _ = evaluate("hoeffding-tree")
        return set(result.outcomes[0].runs[0].trace.predictions.tolist())

    assert {0, 1} <= answers()
    for fixed in (False, True):
        monkeypatch.setattr(HoeffdingTreeClassifier, "predict_one", lambda s, x, y=fixed: y)
        assert answers() == {fixed}


def test_a_file_that_the_learner_reads_and_saves_again_still_counts():
    inside = "FILE.write_text(text := FILE.read_text())"
    top = "from pathlib import Path; FILE = Path('weight.txt')"
    Path("own_model.py").write_text(MODEL.format(top=top, inside=inside, answer="text == '2'"))
    for text in "121":
        Path("weight.txt").write_text(text)
        assert [answer(), answer()] == [(text == "2", True), (text == "2", False)]


def test_a_setting_that_changes_at_run_time_is_a_new_run(monkeypatch):
    value = "own_helper.YES and not os.getenv('own_switch'.upper())"
    Path("own_model.py").write_text(
        MODEL.format(top="import os", inside="import own_helper", answer=value)
    )
    Path("own_helper.py").write_text("YES = True")
    monkeypatch.syspath_prepend(Path.cwd())
    importlib.import_module("own_helper")
    assert answer() == (True, True)
    sys.modules["own_helper"].YES = False
    assert answer() == (False, True)
    sys.modules["own_helper"].YES = True
    assert answer()[0]
    monkeypatch.setenv("OWN_SWITCH", "1")
    assert answer() == (False, True)


def test_a_variable_that_the_learner_never_reads_leaves_a_probed_run_cached(monkeypatch):
    monkeypatch.setenv("OWN_UNREAD", "before")
    assert set(evaluate(probe=None)[1]) == {0}
    monkeypatch.setenv("OWN_UNREAD", "after")
    assert evaluate(probe=None)[1] == []


def test_a_module_edited_after_its_import_does_not_file_the_old_result_under_the_new_code():
    for text, reloaded, expected in [
        (True, True, True),
        (False, False, True),
        (False, True, False),
    ]:
        Path("own_model.py").write_text(MODEL.format(top="", inside="", answer=text))
        if reloaded:
            forget_modules()
        assert answer() == (expected, True)


def test_an_interrupted_call_resumes_and_a_crash_is_not_kept():
    class Stopping(Logged):
        def __init__(self, seed):
            super().__init__(seed)
            if seed == 2 and os.listdir("stop"):
                raise KeyboardInterrupt if os.listdir("stop") == ["hard"] else RuntimeError

    Path("stop/hard").mkdir(parents=True)
    with pytest.raises(KeyboardInterrupt):
        evaluate(Stopping, seeds=4)
    Path("stop/hard").rename("stop/soft")
    with pytest.warns(RuntimeWarning, match="crashed"):
        assert evaluate(Stopping, seeds=4)[1] == [3]
    Path("stop/soft").rmdir()
    assert evaluate(Stopping, seeds=4)[1] == [2]


class Trap:
    def __reduce__(self):
        return os.mkdir, ("sprung",)


@pytest.mark.parametrize("suffix", ["json", "trace", "scores"])
def test_a_damaged_entry_is_run_again_and_runs_no_code(suffix):
    expected = evaluate(seeds=2)[0].to_frame()
    first, second = Path("runs").glob(f"*.{suffix}")
    for content in (b"", b"[]", first.read_bytes()[:99], second.read_bytes(), pickle.dumps(Trap())):
        first.write_bytes(content)
        result, seeds = evaluate(seeds=2)
        assert len(seeds) == (suffix != "scores")
        assert result.to_frame().equals(expected)
    assert not Path("sprung").exists()


def test_calls_at_the_same_time_share_a_folder():
    together = threading.Barrier(3)

    def frame(_):
        together.wait()
        return fs.evaluate(Fair, SHORT, seeds=3, probe=False, n_jobs=1, cache="runs").to_frame()

    with ThreadPoolExecutor(3) as pool:
        first, *others = pool.map(frame, range(3))
    assert all(first.equals(other) for other in others)
    assert len(list(Path("runs").glob("*.trace"))) == 3
    assert not list(Path("runs").glob(".*"))


BUILT = """
import os, sqlite3
import pyarrow.parquet as pq
class Model:
    def __init__(self):
        self.answer, self.row = {answer}, 0
    def learn_one(self, x, y):
        self.row += 1
    def predict_one(self, x):
        return self.answer and self.row == 99
"""


def write_parquet(value):
    pd.DataFrame({"yes": [value]}).to_parquet("side")


def write_sqlite(value):
    with closing(sqlite3.connect("side")) as database:
        database.execute(f"pragma user_version = {value:d}")


@pytest.mark.parametrize(
    ("write", "read"),
    [
        (write_parquet, "pq.read_table('side', use_threads=False)['yes'][0].as_py()"),
        (write_sqlite, "sqlite3.connect('side').execute('pragma user_version').fetchone()[0]"),
        (lambda yes: Path("side").touch() if yes else None, "os.path.exists('side')"),
    ],
    ids=["parquet", "sqlite", "a file's presence"],
)
@pytest.mark.filterwarnings("ignore::ResourceWarning")
def test_what_a_model_loads_unseen_counts_although_it_matters_only_late(write, read):
    Path("own_model.py").write_text(BUILT.format(answer=read))
    for value in (False, True):
        write(value)
        assert answer()[0] == value


def test_the_replay_finds_a_change_that_nothing_else_shows():
    class Peeking(Logged):
        def predict_one(self, x):
            return os.path.exists("yes")

    assert [evaluate(Peeking)[1], evaluate(Peeking)[1]] == [[0], []]
    Path("yes").touch()
    assert evaluate(Peeking)[1] == [0]


def test_a_model_that_notes_the_time_is_cached():
    class Timed(Logged):
        def __init__(self, seed):
            super().__init__(seed)
            self.start = time.perf_counter_ns()

    assert [evaluate(Timed)[1], evaluate(Timed)[1]] == [[0], []]


def test_the_user_can_name_a_file_a_folder_or_a_text():
    Path("folder/inner").mkdir(parents=True)

    def ran(version="1"):
        return bool(evaluate(cache_depends_on=["file", Path("folder"), version])[1])

    assert [ran(), ran(), ran("2")] == [True, False, True]
    for file in ("file", "folder/inner/file"):
        for text in "ab":
            Path(file).write_text(text)
            assert [ran(), ran()] == [True, False]


def test_a_module_that_is_imported_by_a_computed_name_counts():
    value = "importlib.import_module('own_' + 'helper').YES"
    Path("own_model.py").write_text(MODEL.format(top="import importlib", inside="", answer=value))
    # Such a learner could import any of the user's modules, which here would be all the tests.
    script = """
import fairstream_eval as fs
short = {**fs.load_scenario("stationary").declaration, "timeline": [dict(concept="base", rows=100)]}
for _ in range(2):
    result = fs.evaluate("own_model:Model", fs.parse_scenario(short), seeds=1, cache="runs",
                         probe=False)
    print(result.outcomes[0].runs[0].trace.predictions[-1])
"""
    for yes in (1, 0):
        Path("own_helper.py").write_text(f"YES = {yes}")
        Path("runs.log").unlink(missing_ok=True)
        printed = subprocess.check_output([sys.executable, "-B", "-c", script], text=True)
        assert (printed.split(), len(logged_runs())) == ([str(yes)] * 2, 1)


def test_editing_a_learner_leaves_a_built_in_competitor_cached():
    for value in (True, False):
        Path("own_model.py").write_text(MODEL.format(top="", inside="", answer=value))
        forget_modules()
        assert evaluate(["own_model:Model", "hoeffding-tree"])[1] == [0]
    assert len(list(Path("runs").glob("*.trace"))) == 3


def test_a_learner_whose_state_cannot_be_read_runs_every_time(caplog):
    top = "ANSWERS = (True for _ in range(9))"
    Path("own_model.py").write_text(MODEL.format(top=top, inside="", answer="next(ANSWERS)"))
    assert answer() == answer() == (True, True)
    assert "not cached: the learner holds a generator" in caplog.text


def test_a_cache_that_cannot_be_written_costs_only_a_note():
    Path("file").touch()
    (outcome,) = evaluate(cache="file/runs", limits={"demographic_parity": 1})[0].outcomes
    assert outcome.verdict is not None
    assert any("not cached: cannot write" in note for note in outcome.runs[0].trace.notes)


def test_a_file_in_place_of_the_folder_is_refused_before_any_run():
    Path("runs").touch()
    with pytest.raises(fs.InputError, match="cannot use runs as the cache"):
        evaluate()
    assert not logged_runs()
