"""From whatever a user names as their learner to a checked Learner."""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial

from fairstream_eval.errors import InputError, unknown, whole_number
from fairstream_eval.learners.adapters import predicting_method
from fairstream_eval.learners.arguments import check_arguments
from fairstream_eval.learners.importing import import_object, split_arguments
from fairstream_eval.learners.learner import ENCODINGS, Learner, LearnerSource, is_instance
from fairstream_eval.learners.refit import Refit

BUILT_IN = {
    "hoeffding-tree": "river.tree:HoeffdingTreeClassifier",
    "adaptive-parity": "fairstream_eval.learners:AdaptiveParity",
    "fabboo": "fairstream_eval.learners:Fabboo",
    "reweighting": "fairstream_eval.learners:Reweighting",
    "massaging": "fairstream_eval.learners:Massaging",
}


def load_learner(
    source: LearnerSource,
    *,
    name: str | None = None,
    params: Mapping[str, object] | None = None,
    encoding: str = "auto",
    chunk_size: int | None = None,
    hide_sensitive: bool = False,
) -> Learner:
    """A checked recipe from which every run builds a fresh model.

    Args:
        source: A built-in learner's name, "module:attr", "file.py:attr", a class, a function that
            makes a model, or a model. Arguments can follow a name, as in "mymodel:Tree(depth=8)".
        name: What reports call the learner. The default is the name of its class or function.
        params: Arguments for the class or function. Placeholders such as "{sensitive}" are
            replaced by the scenario's values.
        encoding: "raw" gives the model the table's values, and "numbers" encodes and scales them.
            "auto" is "raw", except for unfitted models of river or scikit-learn that need numbers.
        chunk_size: How many rows each call of partial_fit is given. The default is 100.
        hide_sensitive: Whether to leave the sensitive columns out of this learner's rows.

    Raises:
        InputError: If the source is not a learner, or an argument does not fit it.
    """
    if hide_sensitive not in (True, False):
        raise InputError(f"hide_sensitive must be true or false, not {hide_sensitive!r}.")
    if encoding not in ENCODINGS:
        raise unknown("encoding", encoding, ENCODINGS)
    if chunk_size is not None:
        chunk_size = whole_number("chunk_size", chunk_size, 1)
    if name is not None and not (isinstance(name, str) and name.strip()):
        raise InputError(f"a learner's name must be some text, not {name!r}.")
    if params is not None and not isinstance(params, Mapping):
        raise InputError(f"params must map parameter names to values, not be {params!r}.")
    source, written = split_arguments(source) if isinstance(source, str) else (source, {})
    found = _find(source)
    learner = replace(
        found,
        name=name or found.name,
        params={**found.params, **written, **(params or {})},
        encoding=found.encoding if encoding == "auto" else encoding,
        chunk_size=chunk_size or found.chunk_size,
        hide_sensitive=hide_sensitive or found.hide_sensitive,
    )
    _check(learner)
    return learner


def _find(source: LearnerSource) -> Learner:
    if isinstance(source, Learner):
        return source
    if not isinstance(source, str):
        if isinstance(source, Refit):
            return Learner(source.name, None, source)
        named = source.func if isinstance(source, partial) else source
        name = getattr(named, "__name__", type(named).__name__)
        return Learner(name, None, source)
    if source in BUILT_IN:
        return Learner(source, source, import_object(BUILT_IN[source])[0])
    if ":" not in source:
        raise InputError(
            f"{unknown('learner', source, BUILT_IN)} Name your own as module:Class"
            " or path/to/file.py:Class."
        )
    target, folder = import_object(source)
    if isinstance(target, Learner):
        return replace(target, source=source, folder=target.folder or folder)
    return Learner(source.rpartition(":")[2].strip(), source, target, folder=folder)


def _check(learner: Learner) -> None:
    target, name = learner.target, learner.name
    if is_instance(target):
        if learner.params:
            raise InputError(f"{name} is already built, so it takes no params. Name its class.")
    elif not callable(target):
        raise InputError(
            f"{target!r} is not a learner: it needs predict_one and learn_one, as in river,"
            " or predict and partial_fit, as in scikit-learn."
        )
    else:
        check_arguments(name, target, learner.params)
    # A class that forwards attributes shows its methods only once it is built.
    if isinstance(target, type) and not (
        predicting_method(target) or hasattr(target, "__getattr__")
    ):
        raise InputError(f"{name} is not a learner: it has no predict_one or predict method.")
