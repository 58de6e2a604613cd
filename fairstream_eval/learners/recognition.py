"""What a model of river or scikit-learn expects of its rows, told from the model alone."""

from collections.abc import Collection, Sized
from typing import Any

import numpy as np

from fairstream_eval.learners.parts import (
    is_from_library,
    is_model,
    module_of,
    package_of,
    parts_of,
)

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
