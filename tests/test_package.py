"""What holds for the package as a whole."""

import ast
import inspect
import re
from collections import Counter
from pathlib import Path

import pytest

import fairstream_eval as fs

CLASSES = Counter(
    node.name
    for file in Path(fs.__file__).parent.rglob("*.py")
    for node in ast.walk(ast.parse(file.read_bytes()))
    if isinstance(node, ast.ClassDef)
)
FUNCTIONS = [name for name in fs.__all__ if inspect.isfunction(getattr(fs, name))]


def test_no_two_classes_share_a_name():
    assert [name for name, count in CLASSES.items() if count > 1] == []


def test_only_exported_names_are_found():
    assert {"evaluate", "score", "Result"} <= set(dir(fs))
    with pytest.raises(AttributeError, match="evalute"):
        _ = fs.evalute


@pytest.mark.parametrize("name", FUNCTIONS)
def test_a_function_types_and_lists_each_parameter(name):
    function = getattr(fs, name)
    # An entry starts a line, and may name several parameters: `first, second: ...`.
    entries = re.findall(r"(?m)^\s*([*\w, ]+):", function.__doc__)
    listed = {word for entry in entries for word in re.findall(r"\w+", entry)}
    parameters = inspect.signature(function).parameters.values()
    assert [one.name for one in parameters if one.name not in listed] == []
    vague = ("typing.Any", "Any", str(inspect.Parameter.empty))
    assert [one.name for one in parameters if str(one.annotation) in vague] == []


def test_every_type_that_is_returned_is_exported():
    methods = [
        method
        for owner in (fs.Result, fs.Audit, fs.Outcome, fs.Scenario)
        for name, method in inspect.getmembers(owner, inspect.isfunction)
        if not name.startswith("_") and name not in ("of", "stream_of")
    ]
    returned = {
        word
        for function in [*(getattr(fs, name) for name in FUNCTIONS), *methods]
        for word in re.findall(r"\w+", str(inspect.signature(function).return_annotation))
    }
    assert returned & CLASSES.keys() - set(fs.__all__) == set()
