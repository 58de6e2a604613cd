"""What holds for the package as a whole."""

import ast
import inspect
import re
from collections import Counter
from importlib.metadata import version
from pathlib import Path
from typing import get_type_hints

import pytest

import fairstream_eval as fs
from fairstream_eval import conformance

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


def public_calls():
    """Every function and method that the manual's reference shows."""
    for module in (fs, conformance):
        for name in module.__all__:
            found = getattr(module, name)
            if inspect.isfunction(found):
                yield found
            elif inspect.isclass(found):
                members = (getattr(found, member) for member in vars(found) if member[0] != "_")
                yield from filter(inspect.isroutine, members)


@pytest.mark.parametrize(
    "call",
    [call for call in public_calls() if hasattr(call, "__qualname__")],
    ids=lambda call: call.__qualname__,
)
def test_a_public_call_types_and_describes_each_parameter(call):
    assert not hasattr(call, "__signature__")
    parameters = [p for p in inspect.signature(call).parameters.values() if p.name != "self"]
    assert [one.name for one in parameters if one.kind is one.VAR_KEYWORD] == []
    assert [one.name for one in parameters if one.annotation is one.empty] == []
    assert call.__doc__
    listed = re.findall(r"(?m)^\s+\*?(\w+): ", call.__doc__)
    assert [one.name for one in parameters if one.name not in listed] == []
    if call.__annotations__["return"] not in (None, "None"):
        assert re.search("Returns:|Yields:", call.__doc__)


@pytest.mark.parametrize("name", FUNCTIONS)
def test_a_functions_type_hints_resolve(name):
    assert "return" in get_type_hints(getattr(fs, name))


def test_the_reference_lists_every_public_name():
    page = (Path(__file__).parent.parent / "docs/api.md").read_text("utf-8")
    listed = set(re.findall(r"(?m)^::: fairstream_eval\.(?:conformance\.)?(\w+)$", page))
    assert {*fs.__all__, *conformance.__all__} - listed == set()


def test_the_citation_is_of_this_version():
    text = (Path(__file__).parent.parent / "CITATION.cff").read_text("utf-8")
    assert f"\nversion: {version('fairstream-eval')}\n" in text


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
