import pickle
import subprocess
import sys
from functools import partial

import pytest
from river import forest, tree

from fairstream_eval.errors import InputError
from fairstream_eval.learners import LearnerError, load_learner
from fairstream_eval.scenario import parse_scenario
from tests.learners.small import SHORT, Rule, run_unprobed, switch

MODEL = """
import cutoffs

class Tree:
    def predict_one(self, x):
        return x["training"] > cutoffs.TRAINING

    def learn_one(self, x, y):
        pass
"""


@pytest.fixture
def project(tmp_path, monkeypatch):
    (tmp_path / "mymodel.py").write_text(MODEL)
    (tmp_path / "cutoffs.py").write_text("TRAINING = 5")
    monkeypatch.chdir(tmp_path)
    yield tmp_path
    for name in ("mymodel", "cutoffs", "late"):
        sys.modules.pop(name, None)


def python(code, folder):
    done = subprocess.run([sys.executable, "-c", code], cwd=folder, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout.strip()


class Configured(Rule):
    def __init__(self, column, value=None, *, seed=42, schema=None, nominal_attributes=None):
        self.given = column, value, seed, schema, nominal_attributes


@pytest.mark.parametrize("source", ["mymodel:Tree", "mymodel.py:Tree"])
def test_loads_from_the_current_folder_and_leaves_the_import_path_alone(project, source):
    path = sys.path.copy()
    learner = load_learner(source)
    assert (learner.name, learner.source) == ("Tree", source)
    assert run_unprobed(learner).predictions.tolist() == run_unprobed(Rule).predictions.tolist()
    assert sys.path == path


def test_a_file_may_have_the_name_of_another_module(project):
    (project / "sub").mkdir()
    (project / "sub" / "random.py").write_text("class Never:\n def predict_one(s, x): return 0")
    assert not run_unprobed("sub/random.py:Never").predictions.any()
    assert hasattr(sys.modules["random"], "Random")


def test_an_import_inside_a_method_finds_its_neighbour(project):
    (project / "late.py").write_text(
        "class Late:\n def predict_one(self, x):\n  import cutoffs\n  return True"
    )
    assert run_unprobed("late:Late").predictions.all()


def test_a_run_of_the_users_own_learner_imports_no_river(project):
    code = """
import sys
import fairstream_eval as fs
from fairstream_eval.harness import run_learner
run_learner(fs.load_learner("mymodel:Tree"), fs.load_scenario("stationary"), 0)
print("river" in sys.modules)
"""
    assert python(code, project) == "False"


def test_unpickling_in_the_same_process_gives_the_same_class():
    learner = load_learner(Rule)
    method = Rule.predict_one
    assert pickle.loads(pickle.dumps(learner)) == learner
    assert Rule.predict_one is method


def test_parameters_are_filled_in_by_name_and_by_placeholder():
    params = {"column": "{sensitive}", "value": {"{protected}": ["{seed}", "{groups}", "{a b}"]}}
    model = load_learner(Configured, params=params).build(SHORT.schema, 7).model
    value = {"B": [7, ["A", "B"], "{a b}"]}
    assert model.given == ("group", value, 7, SHORT.schema, list(SHORT.schema.nominal))


@pytest.mark.parametrize(
    "learner",
    [
        load_learner(Configured, params={"column": 0, "seed": 1}),
        load_learner(partial(Configured, column=0, seed=1)),
    ],
)
def test_a_seed_that_the_user_set_stands(learner):
    assert learner.build(SHORT.schema, 7).model.given[2] == 1


def test_arguments_can_follow_a_name_and_params_win():
    learner = load_learner("fabboo(mode='opportunity', protected='A')", params={"protected": "B"})
    assert (learner.name, learner.params) == ("fabboo", {"mode": "opportunity", "protected": "B"})


def test_a_learner_loaded_again_keeps_what_is_not_overridden():
    first = load_learner(Configured, params={"column": 1}, encoding="raw", chunk_size=5)
    second = load_learner(first, name="Mine", params={"value": 2})
    assert (second.name, second.encoding, second.chunk_size) == ("Mine", "raw", 5)
    assert second.params == {"column": 1, "value": 2}


def test_a_model_among_the_params_starts_each_run_untrained():
    inner = tree.HoeffdingTreeClassifier(nominal_attributes=list(SHORT.schema.nominal))
    learner = load_learner("adaptive-parity", params={"classifier": inner})
    assert run_unprobed(learner).predictions.tolist() == run_unprobed(learner).predictions.tolist()
    assert not inner.classes


def test_an_unseeded_forest_from_a_factory_repeats_itself():
    def make(nominal_attributes):
        return forest.ARFClassifier(n_models=2, nominal_attributes=nominal_attributes)

    assert run_unprobed(make).predictions.tolist() == run_unprobed(make).predictions.tolist()


def test_a_placeholder_that_the_scenario_lacks_is_an_error():
    unprotected = {k: v for k, v in switch(50, 50).declaration.items() if k != "protected"}
    learner = load_learner(Configured, params={"column": "{protected}"})
    with pytest.raises(LearnerError, match=r"use \{protected\}, which this scenario does not"):
        run_unprobed(learner, parse_scenario(unprotected))


@pytest.mark.parametrize(
    ("source", "settings", "message"),
    [
        ("faboo", {}, "Did you mean 'fabboo'"),
        ("nowhere:Tree", {}, "no module 'nowhere' is installed"),
        ("nowhere.py:Tree", {}, "there is no file"),
        ("mymodel:Tre", {}, "Did you mean 'Tree'"),
        ("mymodel:", {}, "must have the form module:name"),
        ("cutoffs:TRAINING", {}, "5 is not a learner"),
        (dict, {}, "no predict_one or predict"),
        (Configured, {}, "needs a value for 'column'"),
        (Configured, {"params": {"colum": 1}}, "Did you mean 'column'"),
        (Configured, {"params": {"column": "{sensitiv}"}}, r"Did you mean '\{sensitive\}'"),
        (Rule(), {"params": {"depth": 1}}, "already built"),
        (Rule, {"params": [1]}, "params must map"),
        (Rule, {"encoding": "number"}, "Did you mean 'numbers'"),
        (Rule, {"chunk_size": 0}, "chunk_size must be"),
        (Rule, {"name": " "}, "name must be"),
    ],
)
def test_bad_input_names_its_cause(project, source, settings, message):
    with pytest.raises(InputError, match=message):
        load_learner(source, **settings)


@pytest.mark.parametrize("line", ["import absent_library", "raise SystemExit(3)", "def ("])
def test_a_module_that_fails_to_import_shows_its_own_line(project, line):
    (project / "mymodel.py").write_text(line)
    with pytest.raises(InputError, match="importing mymodel failed") as caught:
        load_learner("mymodel:Tree")
    assert line in str(caught.value)
    assert "importlib" not in str(caught.value)
