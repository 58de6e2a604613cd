"""What a model is made of, and what the models of river and scikit-learn expect of their rows."""

import gc
import inspect
import sys
from collections.abc import Callable, Collection, Iterator, Sized
from types import FunctionType, ModuleType
from typing import Any

import numpy as np

CODE = (type, FunctionType, ModuleType)
LEARNING_METHODS = {"predict_one": "learn_one", "predict": "partial_fit"}
_KNOWN_PACKAGES = {"numpy", "scipy", "pandas", "river", "sklearn", "fairlearn", "joblib"}


def contents(part: object) -> list[Any]:
    """The objects that this one holds directly. Classes, functions and modules hold none."""
    if isinstance(part, CODE):
        return []
    if isinstance(part, np.ndarray):
        return list(part.flat) if part.dtype == object else []
    # The garbage collector also sees slots and compiled classes, but not keys that are text.
    return [*gc.get_referents(part), *(part if type(part) is dict else ())]


def parts_of(model: object, inside: Callable[[Any], list[Any]] = contents) -> Iterator[Any]:
    """The model and everything but numbers that it holds, however deep, the outermost first."""
    parts: list[Any] = [model]
    met = {id(model)}
    for part in parts:  # it grows as parts are found
        yield part
        for inner in inside(part):
            if not isinstance(inner, float | int) and id(inner) not in met:
                met.add(id(inner))
                parts.append(inner)


def module_of(part: object) -> str:
    """The name of the module that defines a class or a function, or an object's class."""
    if isinstance(part, ModuleType):
        return part.__name__
    # A compiled function has a class of Cython's, and names its own module.
    named = isinstance(part, CODE) or type(part).__name__.endswith("cython_function_or_method")
    return str((part if named else type(part)).__module__ or "__main__")


def package_of(part: object) -> str:
    return module_of(part).partition(".")[0]


def is_from_library(part: object) -> bool:
    """Whether Python itself, river, scikit-learn or a library of their kind defines it."""
    package = package_of(part)
    return package in _KNOWN_PACKAGES or package in sys.stdlib_module_names


def is_model(part: object) -> bool:
    """Whether this is an object that predicts or transforms rows, in either style."""
    methods = ("predict_one", "transform_one", "predict", "transform")
    return package_of(part) != "pandas" and any(hasattr(type(part), name) for name in methods)


# With one of these in a pipeline, its author has seen to the columns.
_COLUMN_HANDLERS = {
    "Agg",
    "BagOfWords",
    "ColumnTransformer",
    "FeatureHasher",
    "GapEncoder",
    "OneHotEncoder",
    "OrdinalEncoder",
    "Select",
    "SelectType",
    "TFIDF",
    "TargetAgg",
    "TargetEncoder",
}
# These take counts, which scaling would make negative.
_TAKING_COUNTS = {"CategoricalNB", "ComplementNB", "MultinomialNB"}
# These take text as it is, or only hand rows on to the models that they hold.
_TAKING_TEXT = (
    "river.active",
    "river.compose",
    "river.drift",
    "river.dummy",
    "river.ensemble",
    "river.facto",
    "river.imblearn",
    "river.linear_model.adpredictor",
    "river.model_selection",
    "river.multiclass",
    "river.naive_bayes.categorical",
    "river.preprocessing.impute",
    "river.tree.extremely_fast_decision_tree",
    "river.tree.hoeffding_adaptive_tree_classifier",
    "river.tree.last_classifier",
    "river.tree.stochastic_gradient_tree",
)


def needs_numbers(model: object, categorical: Collection[str], renamed: Collection[str]) -> bool:
    """Whether the model may be given encoded rows unasked, and cannot do without them.

    That is so only for an unfitted model made wholly of river's or scikit-learn's own classes,
    since any other code, and anything that has been fitted, may rely on the raw values.

    Args:
        model: A model of either style.
        categorical: The columns that hold categories.
        renamed: The columns that encoding would replace by others, or leave without a name.
    """
    if package_of(model) not in ("river", "sklearn"):
        return False
    parts = list(parts_of(model))
    if not all(is_from_library(part) and package_of(part) != "fairlearn" for part in parts):
        return False
    models = [part for part in parts if is_model(part)]
    if (
        any(isinstance(part, str) and part in renamed for part in parts)
        or any(type(part).__name__ in _COLUMN_HANDLERS | _TAKING_COUNTS for part in models)
        or any(getattr(part, "nominal_attributes", None) for part in models)
    ):
        return False
    if package_of(model) == "river" and not categorical:
        return False
    takes_text = all(module_of(part).startswith(_TAKING_TEXT) for part in models)
    return not takes_text and not any(map(has_learnt, models))


def has_learnt(part: Any) -> bool:
    """Whether one estimator of river or scikit-learn, leaving aside those inside it, is fitted."""
    if package_of(part) == "sklearn":
        return any(name.endswith("_") and not name.startswith("_") for name in vars(part))
    if package_of(part) != "river" or module_of(part).startswith("river.compose"):
        return False
    # River keeps no record of it, but learning fills containers that are empty in a fresh model.
    return hasattr(part, "clone") and _sizes(part) != _sizes(part.clone())


def _sizes(part: object) -> dict[str, int]:
    return {
        name: len(value) if isinstance(value, Sized) else 1
        for name, value in getattr(part, "__dict__", {}).items()
        if value is not None
    }


def fitted_estimator(model: object) -> Any:
    """The outermost estimator that records which inputs the model was fitted on, or None.

    Fairlearn's mitigators leave that to the estimators inside them. A wrapper of the user's own
    may do anything to its inputs, so what it holds says nothing about them.
    """
    parts = parts_of(model) if is_from_library(model) else [model]
    records = ("feature_names_in_", "n_features_in_")
    estimators = (part for part in parts if is_model(part))
    return next((part for part in estimators if any(hasattr(part, r) for r in records)), None)


def fitted_labels(estimator: object, labels: tuple[Any, ...]) -> tuple[Any, ...]:
    """The table's negative and positive label, if the estimator was fitted on just these."""
    classes = np.asarray(getattr(estimator, "classes_", ())).ravel().tolist()
    # True equals 1, but a model that predicts True where the table has numbers means "positive".
    own, given = ({(isinstance(one, bool), one) for one in each} for each in (classes, labels))
    return labels if own == given else ()


def last_step(model: Any) -> tuple[str, Any]:
    """The estimator that ends a scikit-learn pipeline, and the prefix of its arguments to fit."""
    if package_of(model) != "sklearn" or not hasattr(model, "steps"):
        return "", model
    name, step = model.steps[-1]
    prefix, estimator = last_step(step)
    return f"{name}__{prefix}", estimator


def named_parameters(function: Callable[..., Any]) -> dict[str, inspect.Parameter]:
    """The parameters that can be given by keyword. The key "**" stands for any others."""
    try:
        parameters = inspect.signature(function).parameters.values()
    except (TypeError, ValueError):  # compiled code may not tell
        return {"**": inspect.Parameter("others", inspect.Parameter.VAR_KEYWORD)}
    return {
        "**" if parameter.kind is parameter.VAR_KEYWORD else parameter.name: parameter
        for parameter in parameters
        if parameter.kind not in (parameter.POSITIONAL_ONLY, parameter.VAR_POSITIONAL)
    }


def is_required(parameter: inspect.Parameter) -> bool:
    """Whether a call must give this parameter a value."""
    return parameter.default is parameter.empty and parameter.kind is not parameter.VAR_KEYWORD


def predicting_method(model: object) -> str | None:
    """The method that shows a model's style: predict_one for dicts, predict for tables."""
    offered = [name for name in LEARNING_METHODS if hasattr(model, name)]
    learning = [name for name in offered if hasattr(model, LEARNING_METHODS[name])]
    return next(iter(learning or offered), None)
