"""Adapters for models that take many rows at once, as scikit-learn's do."""

import copy
from collections import deque
from collections.abc import Callable
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from fairstream_eval.errors import InputError, listing
from fairstream_eval.learners.adapters import Adapter, group_parameter
from fairstream_eval.learners.arguments import named_parameters
from fairstream_eval.learners.copying import copy_model
from fairstream_eval.learners.inputs import Inputs, Row
from fairstream_eval.learners.parts import is_from_library, package_of
from fairstream_eval.learners.recognition import fitted_estimator, last_step
from fairstream_eval.learners.refit import Refit
from fairstream_eval.scenario.data import MISSING_TEXT


class BatchAdapter(Adapter):
    """For predict(X). Raw rows come as a DataFrame, and encoded ones as an array."""

    in_batches = True

    def __init__(self, model: Any, inputs: Inputs, learns: str, chunk_size: int, seed: int) -> None:
        estimator = last_step(model)[1]  # a pipeline hands other arguments on to it
        learning = getattr(estimator, learns) if hasattr(model, learns) else None
        super().__init__(model, inputs, estimator.predict, learning)
        self.rows_until_change = chunk_size  # that it must learn before its predictions can change
        self._chunk: list[tuple[Row, bool]] = []
        self._columns, self._as_array = list(inputs.raw_schema.columns), False
        self._fitted = self.frozen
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
        return predictions.ravel().tolist()

    def probabilities(self, rows: list[Row]) -> list[float]:
        """Each row's probability of the positive class, or NaN if the model gives none."""
        if not (self._fitted and hasattr(self.model, "predict_proba")):
            return [np.nan] * len(rows)
        method = self.model.predict_proba
        by_label = method(self._table(rows), **self._apart(group_parameter(method, 1), rows))
        return np.asarray(by_label, float).reshape(len(rows), -1)[:, -1].tolist()

    def learn_one(self, x: Row, y: bool) -> None:
        self._chunk.append((x, y))
        self.rows_until_change -= 1
        if self.rows_until_change:
            return
        chunk, self._chunk = self._chunk, []
        self.rows_until_change = self._learn_chunk(chunk)

    def for_answering(self) -> Self:
        other = copy.copy(self)
        other._chunk = []
        return other

    def _learn_chunk(self, chunk: list[tuple[Row, bool]]) -> int:
        """Learn these rows, and give the size of the next chunk."""
        raise NotImplementedError

    def _fit(self, method: Callable[..., Any], chunk: list[tuple[Row, bool]], **more: Any) -> None:
        rows, labels = [x for x, _ in chunk], np.array([y for _, y in chunk], dtype=int)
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
        return table.to_numpy(copy=True) if self._as_array else table

    def _apart(self, parameter: str | None, rows: list[Row]) -> dict[str, NDArray[Any]]:
        return {parameter: np.array([self.inputs.group(x) for x in rows])} if parameter else {}

    def _numbers_may_help(self, error: BaseException) -> bool:
        # Code that was written for arrays fails on a DataFrame in too many ways to list.
        return super()._numbers_may_help(error) or not is_from_library(self.model)


class PartialFitAdapter(BatchAdapter):
    """For a model that learns with partial_fit(X, y), or that is fitted and does not learn."""

    def __init__(self, model: Any, inputs: Inputs, chunk_size: int, seed: int) -> None:
        super().__init__(model, inputs, "partial_fit", chunk_size, seed)
        self._chunk_size = chunk_size
        asks = {} if self.frozen else named_parameters(model.partial_fit)
        self._classes = {"classes": np.array([0, 1])} if asks.keys() & {"classes", "**"} else {}
        if (estimator := fitted_estimator(model)) is not None:
            self._fitted = True
            self._as_array = not hasattr(estimator, "feature_names_in_")
            self._select(list(getattr(estimator, "feature_names_in_", self._columns)))
        self.rows_before_first_fit = 0 if self._fitted else chunk_size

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
        return self._chunk_size

    def _pace(self) -> str:
        return f"in chunks of {self._chunk_size:,} rows" if self._chunk_size > 1 else "row by row"


class RefitAdapter(BatchAdapter):
    """For Refit. Its model is the estimator of the latest fit."""

    def __init__(self, refit: Refit, inputs: Inputs, seed: int) -> None:
        self.rows_before_first_fit = min(refit.first, refit.every)
        super().__init__(refit.estimator, inputs, "fit", self.rows_before_first_fit, seed)
        self._refit = refit
        self._window: deque[tuple[Row, bool]] = deque(maxlen=refit.window)
        self._unscaled: list[tuple[Row, bool]] = []
        self._n_rows = self._skipped = 0
        prefix, estimator = last_step(refit.estimator)
        if package_of(estimator) == "fairlearn":  # its reductions hide the name in **kwargs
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
            self._update_scales(self._unscaled)  # only now, as the last fit rests on the old ones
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

    def _pace(self) -> str:
        refit = self._refit
        return f"and was fitted every {refit.every:,} rows to the last {refit.window:,}"
