"""One face, predict_one and learn_one on raw rows, for learners of every style."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from fairstream_eval.errors import InputError
from fairstream_eval.learners.arguments import is_required, named_parameters
from fairstream_eval.learners.numbers import NumberEncoder

Row = dict[str, Any]
_GROUP_PARAMETERS = ("sensitive_features", "sensitive_feature", "sensitive", "group")
_LABEL_PARAMETERS = ("y", "Y", "y_true", "label", "labels", "target")
_LEARNING_METHODS = {"predict_one": "learn_one", "predict": "partial_fit"}


def predicting_method(model: object) -> str | None:
    """The method that shows a model's style: predict_one for dicts, predict for arrays."""
    offered = [name for name in _LEARNING_METHODS if hasattr(model, name)]
    learning = [name for name in offered if hasattr(model, _LEARNING_METHODS[name])]
    return next(iter(learning or offered), None)


@dataclass(frozen=True)
class Diet:
    """What a model is shown of a row."""

    columns: tuple[str, ...]
    sensitive: str
    encoder: NumberEncoder | None  # None for raw rows

    @cached_property
    def hide_sensitive(self) -> bool:
        return self.sensitive not in self.columns


class Adapter:
    """A model, and how it is fed."""

    def __init__(self, model: Any, diet: Diet, predicts: str) -> None:
        self.model = model
        self.diet = diet
        learns = getattr(model, _LEARNING_METHODS[predicts], None)
        self.frozen = learns is None
        self._predict_group = _group_parameter(getattr(model, predicts), n_usual=1)
        self._learn_group = learns and _group_parameter(learns, n_usual=2)
        self.group_parameter = self._learn_group or self._predict_group
        self._group_before_label = learns and _comes_second(learns, self._learn_group)

    def predict_one(self, x: Row) -> Any:
        raise NotImplementedError

    def learn_one(self, x: Row, y: bool) -> None:
        raise NotImplementedError

    def notes(self) -> list[str]:
        """How the model is fed, for the report."""
        form = "encoded and scaled numbers" if self.diet.encoder else "raw categories"
        notes = [f"the learner was given {form}, {self._pace()}"]
        if self.diet.hide_sensitive:
            notes.append(f"the sensitive column {self.diet.sensitive!r} was hidden from the rows")
        elif self.diet.encoder and not self.group_parameter:
            notes[0] += f" ({self.diet.sensitive!r} as {self.diet.encoder.group_numbers()})"
        if self.group_parameter:
            notes.append(f"the group was passed apart, as {self.group_parameter}=")
        if self.frozen:
            notes.append("the model has no learn_one or partial_fit, so it did not learn")
        return notes

    def _pace(self) -> str:
        return "row by row"

    def _learn(self, method: Callable[..., Any], x: Any, y: Any, group: Row, **more: Any) -> None:
        if self._group_before_label:
            method(x, *group.values(), y, **more)
        else:
            method(x, y, **group, **more)


class DictAdapter(Adapter):
    """For river's predict_one(x) and learn_one(x, y)."""

    def __init__(self, model: Any, diet: Diet) -> None:
        super().__init__(model, diet, "predict_one")

    def predict_one(self, x: Row) -> Any:
        return self.model.predict_one(self._shown(x), **self._apart(self._predict_group, x))

    def learn_one(self, x: Row, y: bool) -> None:
        if self.diet.encoder:
            self.diet.encoder.update(x)
        if not self.frozen:
            self._learn(self.model.learn_one, self._shown(x), y, self._apart(self._learn_group, x))

    def shortest_calls(self) -> tuple[Callable[[Row], Any], Callable[[Row, bool], None]]:
        """predict_one and learn_one: the model's own, where there is nothing to adapt."""
        adapts = (
            self.diet.encoder or self.diet.hide_sensitive or self.frozen or self.group_parameter
        )
        owner = self if adapts else self.model
        return owner.predict_one, owner.learn_one

    def _shown(self, x: Row) -> Row:
        if self.diet.encoder:
            return self.diet.encoder(x)
        if self.diet.hide_sensitive:
            return {column: value for column, value in x.items() if column != self.diet.sensitive}
        return x

    def _apart(self, parameter: str | None, x: Row) -> Row:
        return {parameter: x[self.diet.sensitive]} if parameter else {}


class ArrayAdapter(Adapter):
    """For scikit-learn's predict(X) and partial_fit(X, y). Raw rows come as a DataFrame."""

    def __init__(self, model: Any, diet: Diet, chunk_size: int) -> None:
        super().__init__(model, diet, "predict")
        self._chunk_size = chunk_size
        self._rows: list[Row] = []
        self._labels: list[bool] = []
        self._surely_fitted = self.frozen or hasattr(model, "classes_")
        asks = {} if self.frozen else named_parameters(model.partial_fit)
        self._classes = {"classes": np.array([0, 1])} if asks.keys() & {"classes", "**"} else {}

    @property
    def rows_until_change(self) -> int:
        """How many more rows it must learn before its predictions can change."""
        return self._chunk_size - len(self._rows)

    def predict_one(self, x: Row) -> Any:
        return self.predict_rows([x])[0]

    def predict_rows(self, rows: list[Row]) -> list[Any]:
        try:
            answer = self.model.predict(self._table(rows), **self._apart(self._predict_group, rows))
        except Exception:
            if self._surely_fitted:
                raise
            answer = None  # each library has its own error for "not fitted yet"
        if answer is None:
            return [None] * len(rows)
        predictions = np.asarray(answer)
        if predictions.size != len(rows):
            raise InputError(
                f"predict must give one label per row, but for {len(rows):,} rows it gave an"
                f" array of shape {predictions.shape}."
            )
        return predictions.ravel().tolist()

    def learn_one(self, x: Row, y: bool) -> None:
        self._rows.append(x)
        self._labels.append(y)
        if self.rows_until_change:
            return
        rows, labels = self._rows, np.array(self._labels, dtype=int)
        self._rows, self._labels = [], []
        if self.diet.encoder:
            for row in rows:
                self.diet.encoder.update(row)
        if not self.frozen:
            apart = self._apart(self._learn_group, rows)
            self._learn(self.model.partial_fit, self._table(rows), labels, apart, **self._classes)
            self._surely_fitted = True

    def _pace(self) -> str:
        return f"in chunks of {self._chunk_size:,} rows" if self._chunk_size > 1 else "row by row"

    def _table(self, rows: list[Row]) -> Any:
        if self.diet.encoder:
            return np.array([list(self.diet.encoder(x).values()) for x in rows])
        import pandas as pd

        table = pd.DataFrame(rows, columns=list(self.diet.columns))
        return table[list(getattr(self.model, "feature_names_in_", table.columns))]

    def _apart(self, parameter: str | None, rows: list[Row]) -> Row:
        return {parameter: np.array([x[self.diet.sensitive] for x in rows])} if parameter else {}


def _group_parameter(method: Callable[..., Any], n_usual: int) -> str | None:
    """The parameter, beside the features and the label, that takes the group."""
    parameters = list(named_parameters(method).values())
    named = [p.name for p in parameters if p.name in _GROUP_PARAMETERS]
    if any(p.name in _LABEL_PARAMETERS for p in parameters[2:3]):  # as in learn_one(x, a, y)
        parameters[1:3] = parameters[2], parameters[1]
    required = [p.name for p in parameters[n_usual:] if is_required(p) and p.name != "classes"]
    return next(iter(named or required), None)


def _comes_second(method: Callable[..., Any], name: str | None) -> bool:
    """Whether this parameter stands between the features and the label."""
    parameters = named_parameters(method).values()
    in_order = [p.name for p in parameters if p.kind is p.POSITIONAL_OR_KEYWORD]
    return len(in_order) > 2 and in_order[1] == name
