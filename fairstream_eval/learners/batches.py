"""Adapters for models that take many rows at once, as scikit-learn's do."""

import copy
from collections.abc import Callable
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from fairstream_eval.errors import InputError, listing
from fairstream_eval.learners.adapters import NUMBERS, Adapter, group_parameter
from fairstream_eval.learners.arguments import named_parameters
from fairstream_eval.learners.inputs import Inputs, Row
from fairstream_eval.learners.parts import is_from_library, is_model, parts_of
from fairstream_eval.learners.recognition import (
    fitted_estimator,
    fitted_labels,
    has_learnt,
    last_step,
)
from fairstream_eval.scenario.data import MISSING_TEXT


class BatchAdapter(Adapter):
    """For predict(X). Raw rows come as a DataFrame, and encoded ones as an array."""

    in_batches = True

    def __init__(self, model: Any, inputs: Inputs, learns: str, chunk_size: int, seed: int) -> None:
        estimator = last_step(model)[1]  # a pipeline hands other arguments on to it
        learning = getattr(estimator, learns) if hasattr(model, learns) else None
        super().__init__(model, inputs, estimator.predict, learning)
        self.chunk_size, self.chunks_learnt = chunk_size, 0
        self.rows_until_change = chunk_size  # that it must learn before its predictions can change
        self._chunk: list[tuple[Row, bool]] = []
        self._columns, self._as_array = list(inputs.raw_schema.columns), False
        self._fitted = self.frozen
        self._labels: tuple[Any, ...] = (0, 1)  # what the model calls negative and positive
        # Fairlearn's mitigators draw as they predict, by default from the global generator.
        draws = "random_state" in named_parameters(estimator.predict)
        self._draws = {"random_state": np.random.RandomState(seed % 2**32)} if draws else {}

    def predict_one(self, x: Row) -> Any:
        return self.predict_rows([x])[0]

    def predict_rows(self, rows: list[Row]) -> list[Any]:
        if not self._fitted:
            return [None] * len(rows)
        group = self._apart(self._predict_group, rows)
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
        self._learn(method, self._table(rows), labels, self._apart(self._learn_group, rows), **more)
        self._fitted = True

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
        if not (self.inputs.encoder or is_from_library(self.model)):
            # Code that was written for arrays fails on a DataFrame in too many ways to list.
            lines = lines or ["X is a DataFrame, of which np.asarray(X) makes an array", NUMBERS]
        # A model that was fitted on raw values would give wrong answers on scaled ones.
        fitted = self.frozen and any(is_model(p) and has_learnt(p) for p in parts_of(self.model))
        return [line for line in lines if not (fitted and line == NUMBERS)]


class PartialFitAdapter(BatchAdapter):
    """For a model that learns with partial_fit(X, y), or that is fitted and does not learn."""

    def __init__(self, model: Any, inputs: Inputs, chunk_size: int, seed: int) -> None:
        super().__init__(model, inputs, "partial_fit", chunk_size, seed)
        if (estimator := fitted_estimator(model)) is not None:
            self._fitted = True
            self._as_array = not hasattr(estimator, "feature_names_in_")
            self._select(list(getattr(estimator, "feature_names_in_", self._columns)))
            self._labels = fitted_labels(estimator, inputs.scenario_schema.labels) or self._labels
            self._check_groups()
            if (n_classes := len(getattr(estimator, "classes_", ()))) > 2:
                raise InputError(
                    f"the model was fitted on {n_classes} classes. Fit it on whether the label is"
                    " positive, or wrap it in a class whose predict says that."
                )
        asks = {} if self.frozen else named_parameters(model.partial_fit)
        self._classes = (
            {"classes": np.sort(self._labels)} if asks.keys() & {"classes", "**"} else {}
        )
        self.rows_before_first_fit = 0 if self._fitted else chunk_size

    def notes(self) -> list[str]:
        negative, positive = self._labels
        read = f"the model's {positive!r} was read as positive, and its {negative!r} as negative"
        return super().notes() + [read] * (self._labels != (0, 1))

    def _check_groups(self) -> None:
        """Fairlearn's thresholds refuse everyone in a group that they were not fitted to."""
        estimator = last_step(self.model)[1]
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

    def _pace(self) -> str:
        return f"in chunks of {self.chunk_size:,} rows" if self.chunk_size > 1 else "row by row"
