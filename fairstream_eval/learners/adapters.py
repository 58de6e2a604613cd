"""One interface, predict_one and learn_one on raw rows, for learners of every style."""

import copy
import math
from collections import deque
from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager, nullcontext
from dataclasses import KW_ONLY, dataclass
from difflib import get_close_matches
from inspect import getmembers_static
from typing import Any, Protocol, Self

import numpy as np
from numpy.typing import NDArray

from fairstream_eval.errors import InputError, listing, whole_number
from fairstream_eval.learners import parts
from fairstream_eval.learners.copying import copy_model
from fairstream_eval.learners.failure import is_about_text
from fairstream_eval.learners.inputs import Inputs, Row
from fairstream_eval.scenario.data import MISSING_TEXT

_GROUP_PARAMETERS = ("sensitive_features", "sensitive_feature", "sensitive", "group")
_LABEL_PARAMETERS = ("y", "Y", "y_true", "label", "labels", "target")
_DEFAULT_CHUNK_SIZE = 100
NUMBERS = (
    'if it takes only numbers, set encoding="numbers" in load_learner, or'
    " --fairstream-encoding=numbers"
)


class Adapter:
    """A model, and how it is fed."""

    in_batches = False
    rows_before_first_fit = 0
    _pace = "row by row"

    def __init__(
        self,
        model: Any,
        inputs: Inputs,
        predicts: Callable[..., Any],
        learns: Callable[..., Any] | None,
    ) -> None:
        self.model = model
        self.inputs = inputs
        self.frozen = learns is None
        if self.frozen and not parts.is_from_library(model):
            _refuse_other_learning(
                model, parts.LEARNING_METHODS[parts.predicting_method(model) or ""]
            )
        self._predict_group = group_parameter(predicts, n_usual=1)
        self._learn_group = group_parameter(learns, n_usual=2) if learns else None
        self._group_before_label = learns and _comes_second(learns, self._learn_group)

    @property
    def group_parameter(self) -> str | None:
        """The parameter under which the model takes the group apart from the features."""
        return self._learn_group or self._predict_group

    def for_answering(self) -> Self:
        """This adapter without the rows that it keeps for learning, which are slow to copy."""
        return self

    def notes(self) -> list[str]:
        """How the model is fed, for the report, unless that is on raw rows and one by one."""
        encoder, schema = self.inputs.encoder, self.inputs.scenario_schema
        form = "encoded and scaled numbers" if encoder else "raw values"
        notes = []
        if encoder or self.in_batches:
            notes.append(f"the learner was given {form}, {self._pace}")
        if self.inputs.hide_sensitive:
            hidden = listing(schema.group_columns)
            notes.append(f"the sensitive column {hidden} was hidden from the rows")
        elif encoder and schema.sensitive in encoder.columns and not self.group_parameter:
            numbers = (f"{number:g} for {group}" for group, number in encoder.group_numbers.items())
            notes[0] += f" ({schema.sensitive!r} as {', '.join(numbers)})"
        if self.group_parameter:
            notes.append(f"the group was passed apart, as {self.group_parameter}=")
        if self.frozen:
            notes.append("the model has no learn_one or partial_fit, so it did not learn")
        return notes

    def remedy(self, error: BaseException) -> list[str]:
        """What the user might set to avoid this crash, as lines for its report."""
        schema = self.inputs.scenario_schema
        if self.inputs.hide_sensitive and isinstance(error, KeyError):
            for column in (schema.sensitive, *schema.group_columns):
                if column in error.args:
                    return [f"it needs {column!r}, so it cannot run with hide_sensitive"]
        if not self.inputs.encoder and is_about_text(error):
            return [NUMBERS]
        return []

    def _learn(self, method: Callable[..., Any], x: Any, y: Any, group: Row, **more: Any) -> None:
        if self._group_before_label:
            method(x, *group.values(), y, **more)
        else:
            method(x, y, **group, **more)


class DictAdapter(Adapter):
    """For river's predict_one(x) and learn_one(x, y)."""

    def __init__(self, model: Any, inputs: Inputs) -> None:
        super().__init__(model, inputs, model.predict_one, getattr(model, "learn_one", None))
        method = getattr(model, "predict_proba_one", None)
        # Every river classifier inherits one that only raises an error.
        inherited = getattr(method, "__module__", None) == "river.base.classifier"
        self._has_probabilities = method is not None and not inherited
        self._probability_group = group_parameter(method, n_usual=1) if method else None

    def predict_one(self, x: Row) -> Any:
        group = self._apart(self._predict_group, x)
        return self.model.predict_one(self.inputs.show(x), **group)

    def probability_one(self, x: Row) -> float:
        """The probability of the positive class, or NaN if the model gives none."""
        if not self._has_probabilities:
            return math.nan
        group = self._apart(self._probability_group, x)
        by_label = self.model.predict_proba_one(self.inputs.show(x), **group)
        if not isinstance(by_label, Mapping | None):
            raise InputError(
                "predict_proba_one must give a dict such as {False: 0.3, True: 0.7}, not"
                f" {by_label!r:.200}."
            )
        return float(by_label.get(True, 0.0)) if by_label else math.nan

    def learn_one(self, x: Row, y: bool) -> None:
        if self.inputs.encoder:
            self.inputs.encoder.update(x)
        if not self.frozen:
            group = self._apart(self._learn_group, x)
            self._learn(self.model.learn_one, self.inputs.show(x), y, group)

    def shortest_calls(self) -> tuple[Callable[[Row], Any], Callable[[Row, bool], None]]:
        """predict_one and learn_one: the model's own, where there is nothing to adapt."""
        adapts = self.inputs.changes_rows or self.frozen or self.group_parameter
        owner = self if adapts else self.model
        return owner.predict_one, owner.learn_one

    def _apart(self, parameter: str | None, x: Row) -> Row:
        return {parameter: self.inputs.group(x)} if parameter else {}


def group_parameter(method: Callable[..., Any], n_usual: int) -> str | None:
    """The parameter, beside the features and the label, that takes the group."""
    parameters = list(parts.named_parameters(method).values())
    named = [p.name for p in parameters if p.name in _GROUP_PARAMETERS]
    if any(p.name in _LABEL_PARAMETERS for p in parameters[2:3]):  # as in learn_one(x, a, y)
        parameters[1:3] = parameters[2], parameters[1]
    required = [
        p.name for p in parameters[n_usual:] if parts.is_required(p) and p.name != "classes"
    ]
    return next(iter(named or required), None)


def _refuse_other_learning(model: object, expected: str) -> None:
    """A model that was meant to learn would be judged untrained, and might pass."""
    methods = [name for name, _ in getmembers_static(type(model), callable) if name[0] != "_"]
    others = [name for name in ("learn_one", "partial_fit", "fit_one") if name in methods]
    if found := others or get_close_matches(expected, methods, cutoff=0.8):
        raise InputError(
            f"it has {found[0]} and no {expected}, so it would never learn. A learner has"
            " predict_one and learn_one, or predict and partial_fit."
        )


def _comes_second(method: Callable[..., Any], name: str | None) -> bool:
    """Whether this parameter stands between the features and the label."""
    parameters = parts.named_parameters(method).values()
    in_order = [p.name for p in parameters if p.kind is p.POSITIONAL_OR_KEYWORD]
    return len(in_order) > 2 and in_order[1] == name


class BatchAdapter(Adapter):
    """For predict(X). Raw rows come as a DataFrame, and encoded ones as an array."""

    in_batches = True

    def __init__(self, model: Any, inputs: Inputs, learns: str, chunk_size: int, seed: int) -> None:
        estimator = parts.last_step(model)[1]  # a pipeline hands other arguments on to it
        learning = getattr(estimator, learns) if hasattr(model, learns) else None
        super().__init__(model, inputs, estimator.predict, learning)
        self.chunk_size, self.chunks_learnt = chunk_size, 0
        self.rows_until_change = chunk_size  # Its predictions stand until it has learnt so many.
        self._chunk: list[tuple[Row, bool]] = []
        self._columns, self._as_array = list(inputs.raw_schema.columns), False
        self._fitted = self.frozen
        self._labels: tuple[Any, ...] = (0, 1)  # what the model calls negative and positive
        # Fairlearn's mitigators draw as they predict, by default from the global generator.
        draws = "random_state" in parts.named_parameters(estimator.predict)
        self._draws = {"random_state": np.random.RandomState(seed % 2**32)} if draws else {}

    def predict_one(self, x: Row) -> Any:
        return self.predict_rows([x])[0]

    def predict_rows(self, rows: list[Row]) -> list[Any]:
        """The predictions for a batch of raw rows, in one call. They are None before any fit."""
        group, answer = self._apart(self._predict_group, rows), None
        if self._fitted:
            with self._unrouted():
                answer = self.model.predict(self._table(rows), **group, **self._draws)
        if answer is None:
            return [None] * len(rows)
        predictions = np.asarray(answer)
        if predictions.size != len(rows):
            raise InputError(
                f"predict must give one label per row, but for {len(rows):,} rows it gave an"
                f" array of shape {predictions.shape}."
            )
        meaning = {label: position for position, label in enumerate(self._labels)}
        return [meaning.get(label, label) for label in predictions.ravel().tolist()]

    def probabilities(self, rows: list[Row]) -> list[float]:
        """Each row's probability of the positive class, or NaN if the model gives none."""
        if not (self._fitted and hasattr(self.model, "predict_proba")):
            return [np.nan] * len(rows)
        method = self.model.predict_proba
        by_label = method(self._table(rows), **self._apart(group_parameter(method, 1), rows))
        positive = -1 if self._labels[1] > self._labels[0] else 0  # the classes are sorted
        return np.asarray(by_label, float).reshape(len(rows), -1)[:, positive].tolist()

    def learn_one(self, x: Row, y: bool) -> None:
        self._chunk.append((x, y))
        self.rows_until_change -= 1
        if self.rows_until_change:
            return
        chunk, self._chunk = self._chunk, []
        self.rows_until_change = self._learn_chunk(chunk)
        self.chunks_learnt += 1

    def for_answering(self) -> Self:
        other = copy.copy(self)
        other._chunk = []
        return other

    def _learn_chunk(self, chunk: list[tuple[Row, bool]]) -> int:
        """Learn these rows, and give the size of the next chunk."""
        raise NotImplementedError

    def _fit(self, method: Callable[..., Any], chunk: list[tuple[Row, bool]], **more: Any) -> None:
        rows, labels = [x for x, _ in chunk], np.array([self._labels[y] for _, y in chunk])
        group = self._apart(self._learn_group, rows)
        with self._unrouted():
            self._learn(method, self._table(rows), labels, group, **more)
        self._fitted = True

    def _unrouted(self) -> AbstractContextManager[object]:
        """A pipeline hands arguments to its last step only while metadata routing is off."""
        if not ((self.group_parameter or self._draws) and parts.last_step(self.model)[0]):
            return nullcontext()
        import sklearn

        return sklearn.config_context(enable_metadata_routing=False)

    def _update_scales(self, chunk: list[tuple[Row, bool]]) -> None:
        if self.inputs.encoder:
            for x, _ in chunk:
                self.inputs.encoder.update(x)

    def _table(self, rows: list[Row]) -> Any:
        if self.inputs.changes_rows:
            rows = [self.inputs.show(x) for x in rows]
        if self.inputs.encoder:
            return np.array([list(x.values()) for x in rows])
        import pandas as pd

        table = pd.DataFrame(rows, columns=self._columns)
        # An imputer looks for NaN, where the rows have a mark for an empty cell.
        for column in set(self.inputs.scenario_schema.filled).intersection(self._columns):
            table[column] = table[column].mask(table[column] == MISSING_TEXT)
        for column, (values, ordered) in self.inputs.scenario_schema.categorical.items():
            if column in table:
                table[column] = pd.Categorical(table[column], values, ordered)
        return table.to_numpy(copy=True) if self._as_array else table

    def _apart(self, parameter: str | None, rows: list[Row]) -> dict[str, NDArray[Any]]:
        return {parameter: np.array([self.inputs.group(x) for x in rows])} if parameter else {}

    def remedy(self, error: BaseException) -> list[str]:
        if type(error).__name__ == "NotFittedError" and self.frozen:
            return ["fit it first, or have it fitted along the stream: fs.Refit(estimator)"]
        lines = super().remedy(error)
        if not (self.inputs.encoder or parts.is_from_library(self.model)):
            # Code that was written for arrays fails on a DataFrame in too many ways to list.
            lines = lines or ["X is a DataFrame, of which np.asarray(X) makes an array", NUMBERS]
        # A model that was fitted on raw values would give wrong answers on scaled ones.
        fitted = self.frozen and any(
            parts.is_model(p) and parts.has_learnt(p) for p in parts.parts_of(self.model)
        )
        return [line for line in lines if not (fitted and line == NUMBERS)]


class PartialFitAdapter(BatchAdapter):
    """For a model that learns with partial_fit(X, y), or that is fitted and does not learn."""

    def __init__(self, model: Any, inputs: Inputs, chunk_size: int, seed: int) -> None:
        super().__init__(model, inputs, "partial_fit", chunk_size, seed)
        if (estimator := parts.fitted_estimator(model)) is not None:
            self._fitted = True
            self._as_array = not hasattr(estimator, "feature_names_in_")
            self._select(list(getattr(estimator, "feature_names_in_", self._columns)))
            self._labels = (
                parts.fitted_labels(estimator, inputs.scenario_schema.labels) or self._labels
            )
            self._check_groups()
            if (n_classes := len(getattr(estimator, "classes_", ()))) > 2:
                raise InputError(
                    f"the model was fitted on {n_classes} classes. Fit it on whether the label is"
                    " positive, or wrap it in a class whose predict says that."
                )
        asks = {} if self.frozen else parts.named_parameters(model.partial_fit)
        self._classes = {"classes": np.sort(self._labels)} if {*asks} & {"classes", "**"} else {}
        self.rows_before_first_fit = 0 if self._fitted else chunk_size
        self._pace = f"in chunks of {chunk_size:,} rows" if chunk_size > 1 else "row by row"

    def notes(self) -> list[str]:
        negative, positive = self._labels
        read = f"the model's {positive!r} was read as positive, and its {negative!r} as negative"
        return super().notes() + [read] * (self._labels != (0, 1))

    def _check_groups(self) -> None:
        """Fairlearn's thresholds refuse everyone in a group that they were not fitted to."""
        estimator = parts.last_step(self.model)[1]
        thresholder = getattr(estimator, "interpolated_thresholder_", estimator)
        known = getattr(thresholder, "interpolation_dict", None)
        if known and (new := [g for g in self.inputs.raw_schema.groups if g not in known]):
            raise InputError(
                f"the model has no threshold for the group {listing(new)}. Fit it with"
                f" sensitive_features that hold {listing(self.inputs.raw_schema.groups)}."
            )

    def _select(self, columns: list[str]) -> None:
        absent = [column for column in columns if column not in self._columns]
        if absent and not self.inputs.encoder:
            hidden = " once the sensitive column is hidden" if self.inputs.hide_sensitive else ""
            raise InputError(
                f"the model was fitted on {listing(absent)}, which the scenario lacks{hidden}."
                f" Its columns are {listing(self._columns)}."
            )
        self._columns = columns

    def _learn_chunk(self, chunk: list[tuple[Row, bool]]) -> int:
        self._update_scales(chunk)
        if not self.frozen:
            self._fit(self.model.partial_fit, chunk, **self._classes)
        return self.chunk_size


class BatchEstimator(Protocol):
    """A classifier in the style of scikit-learn, which also has `fit`."""

    @property
    def predict(self) -> object: ...


@dataclass(frozen=True)
class Refit:
    """A learner that fits a fresh copy of a batch estimator to the latest rows, time and again.

    Attributes:
        estimator: A classifier with `fit(X, y)` and `predict(X)`, such as a scikit-learn pipeline
            or a fairlearn mitigator. It is copied for each fit, and never changed.
        every: The number of labelled rows from one fit to the next.
        window: How many of the latest labelled rows each fit is given.
        first: The number of rows after which one early fit is made, if that is less than `every`.
            There is no prediction before the first fit.

    Raises:
        InputError: If the estimator lacks one of those methods, or a number is not positive.

    Examples:
        >>> from sklearn.tree import DecisionTreeClassifier
        >>> Refit(DecisionTreeClassifier(max_depth=3), every=1_000).name
        'Refit(DecisionTreeClassifier)'
    """

    estimator: BatchEstimator
    every: int = 2_000
    window: int = 10_000
    _: KW_ONLY
    first: int = 500

    def __post_init__(self) -> None:
        for name in ("every", "window", "first"):
            whole_number(name, getattr(self, name), 1)
        if isinstance(self.estimator, type):
            name = self.estimator.__name__
            raise InputError(f"Refit takes an estimator and not its class. Write Refit({name}()).")
        if not (hasattr(self.estimator, "fit") and hasattr(self.estimator, "predict")):
            name = type(self.estimator).__name__
            raise InputError(f"Refit needs an estimator with fit and predict, which {name} lacks.")

    @property
    def name(self) -> str:
        """What reports call this learner."""
        return f"Refit({type(self.estimator).__name__})"


class RefitAdapter(BatchAdapter):
    """For Refit. Its model is the estimator of the latest fit."""

    def __init__(self, refit: Refit, inputs: Inputs, seed: int) -> None:
        self.rows_before_first_fit = min(refit.first, refit.every)
        super().__init__(refit.estimator, inputs, "fit", self.rows_before_first_fit, seed)
        self._refit = refit
        self._pace = f"and was fitted every {refit.every:,} rows to the last {refit.window:,}"
        self._window: deque[tuple[Row, bool]] = deque(maxlen=refit.window)
        self._unscaled: list[tuple[Row, bool]] = []
        self._n_rows = self._skipped = 0
        prefix, estimator = parts.last_step(refit.estimator)
        if parts.package_of(estimator) == "fairlearn":  # its reductions hide the name in **kwargs
            self._learn_group = "sensitive_features"
        self._learn_group = self._learn_group and prefix + self._learn_group

    def for_answering(self) -> Self:
        other = super().for_answering()
        other._window, other._unscaled = deque(), []
        return other

    def notes(self) -> list[str]:
        reason = "the window, or a group in it, did not have both labels"
        skipped = [f"{self._skipped} fits were left out because {reason}"] if self._skipped else []
        return super().notes() + skipped

    def remedy(self, error: BaseException) -> list[str]:
        if "unknown categories" in str(error):
            return ['a category can be new since the last fit: set handle_unknown="ignore"']
        return super().remedy(error)

    def _learn_chunk(self, chunk: list[tuple[Row, bool]]) -> int:
        self._window.extend(chunk)
        self._unscaled += chunk
        self._n_rows += len(chunk)
        if self._has_both_labels():
            self._update_scales(self._unscaled)  # The previous fit needed the old scales.
            self._unscaled = []
            self.model = copy_model(self._refit.estimator)
            self._fit(self.model.fit, list(self._window))
        else:
            self._skipped += 1
        until_due = self._refit.every - self._n_rows % self._refit.every
        return until_due if self._fitted else min(until_due, self._refit.first)

    def _has_both_labels(self) -> bool:
        """Classifiers cannot be fitted to one label, nor mitigators to a group that has one."""
        by_group = self.group_parameter is not None
        seen = {(by_group and self.inputs.group(x), y) for x, y in self._window}
        return all((group, not y) in seen for group, y in seen)


def adapt(model: object, inputs: Inputs, chunk_size: int | None, seed: int) -> Adapter:
    """The adapter for this model's style."""
    if isinstance(model, Refit):
        return RefitAdapter(model, inputs, seed)
    if parts.predicting_method(model) == "predict":
        return PartialFitAdapter(model, inputs, chunk_size or _DEFAULT_CHUNK_SIZE, seed)
    return DictAdapter(model, inputs)
