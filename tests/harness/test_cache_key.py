import os
import subprocess
import sys
from pathlib import Path

import pytest

import fairstream_eval as fs
from fairstream_eval.learners.isolation import Reach
from tests.learners.small import switch

CELL = """
import abc, collections, dataclasses, enum, functools, logging, re, threading
from random import choice, random
import numpy as np

LIMIT, WORDS, LOCK, LOG = 1, {"a", "b", "c", ("d", 1)}, threading.Lock(), logging.getLogger("m")
Pair = collections.namedtuple("Pair", "one two")
class Mode(enum.Enum):
    FAST = 2
@dataclasses.dataclass
class Base(abc.ABC):
    depth: int = 3
@functools.cache
def helper(x, shift=4, *, scale=5):
    return x * scale + shift
def make(step):
    class Model(Base):
        pattern = re.compile("6")
        @property
        def bar(self):
            return 7
        @classmethod
        def of(cls):
            return cls(8)
        def predict_one(self, x):
            with LOCK:
                LOG.info(choice([Mode.FAST, Pair, random(), x in {"p", "q", "r"}]))
                return [helper(step) > LIMIT for _ in WORDS]
    return Model
model = make(9)()
model.weights, model.itself = np.array([0.25]), model
model.first = model.second = []
"""


def digest(source, module="__main__"):
    """As a notebook defines things: in no file."""
    cell = {"__name__": module}
    exec(source, cell)
    return Reach(cell["model"]).digest


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("= 1,", "= 1.0,"),
        ('"c"', '"e"'),
        ("FAST = 2", "FAST = 0"),
        ("int = 3", "int = 0"),
        ("shift=4", "shift=0"),
        ("scale=5", "scale=0"),
        ("scale + shift", "scale - shift"),
        ('"6"', '"0"'),
        ("return 7", "return 0"),
        ("cls(8)", "cls(0)"),
        ("make(9)", "make(0)"),
        ("0.25", "0.5"),
        ("model.first = model.second = []", "model.first, model.second = [], []"),
    ],
)
@pytest.mark.parametrize("module", ["__main__", "not_importable"])
def test_any_change_to_code_or_state_changes_it(old, new, module):
    assert old in CELL
    assert digest(CELL.replace(old, new), module) != digest(CELL, module)


def test_what_the_learner_does_not_use_leaves_it_alone():
    moved = f"limits = 0.2\n\n{CELL}\nimport copy; copy.deepcopy(model)"
    assert digest(moved) == digest(CELL)


def test_it_is_the_same_in_another_process():
    code = "from tests.harness.test_cache_key import *; print(digest(CELL))"
    other = subprocess.check_output(
        [sys.executable, "-c", code],
        cwd=Path(__file__).parents[2],
        env=os.environ | {"PYTHONHASHSEED": "123"},
        text=True,
    )
    assert other.strip() == digest(CELL)


def test_fitted_models_count_by_what_they_learnt():
    from river.tree import HoeffdingTreeClassifier
    from sklearn.tree import DecisionTreeClassifier

    def fitted(label):
        stream = HoeffdingTreeClassifier(nominal_attributes=["a"])
        stream.learn_one({"a": "text"}, label)  # for a number, river 0.25 keeps an unseeded Random
        batch = DecisionTreeClassifier(random_state=0).fit([[0], [1], [2]], [0, label, 1])
        return Reach(stream).digest, Reach(batch).digest

    assert fitted(0) == fitted(0)
    assert not set(fitted(0)) & set(fitted(1))


def test_an_unseeded_model_is_the_same_each_time_and_unlike_a_seeded_one(tmp_path):
    from river.forest import ARFClassifier

    for seed, entries in [(None, 1), (None, 1), (0, 2)]:
        model = ARFClassifier(n_models=2, seed=seed, nominal_attributes=["group", "region"])
        fs.evaluate(model, switch(20), seeds=1, probe=False, n_jobs=1, cache=tmp_path)
        assert (model.seed, len(list(tmp_path.glob("*.trace")))) == (seed, entries)


@pytest.mark.parametrize(
    ("source", "unseen"),
    [
        (CELL, []),
        ("model = (x for x in 'ab')", ["a generator"]),
        (f"{CELL}\nhelper(1)", ["the results that helper remembers"]),
    ],
    ids=["nothing", "generator", "memory"],
)
def test_what_cannot_be_read_is_named(source, unseen):
    exec(source, cell := {"__name__": "__main__"})
    assert Reach(cell["model"]).unseen == unseen
