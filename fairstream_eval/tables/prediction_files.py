"""Predictions in a file of their own, with one row for each row of the stream."""

from dataclasses import replace

import numpy as np

from fairstream_eval.errors import InputError
from fairstream_eval.files import StrPath
from fairstream_eval.tables.gathering import Gatherer, Places, Values, gather
from fairstream_eval.tables.numbers import Numbers
from fairstream_eval.tables.opening import open_table
from fairstream_eval.tables.sources import describe
from fairstream_eval.traces.columns import MISSING, Column
from fairstream_eval.traces.spelling import canonical, no_class, tidy


def read_predictions(
    path: StrPath,
    predictions: Values | Numbers,
    headed: bool,
    labels: Column | None,
    stream: Places,
    encoding: str | None,
) -> Column:
    """The predictions for a stream's rows.

    Args:
        path: The file of predictions.
        predictions: The gatherer for them.
        headed: Whether the file has a header. If not, each line holds a prediction, which may be
            followed by the true class.
        labels: The stream's labels, if it has any.
        stream: The stream's rows.
        encoding: That of the file, if not UTF-8.
    """
    places, true = Places(), Values("true class", few=True)
    gatherers: list[Gatherer] = [predictions]
    with open_table(path, [predictions.heading], None if headed else [], encoding) as table:
        if not headed:
            if len(table.names) > (2 if isinstance(predictions, Values) else 1):
                raise InputError("it has several columns. Name the right one (--prediction).")
            gatherers += [true] * (len(table.names) - 1)
            table.names = [gatherer.heading for gatherer in gatherers]
        gather(table, gatherers, places, f" of {describe(path)}")
        _require_same_length(places.n_rows, stream.n_rows)
        column = predictions.column(places)
        return _decoded(column, true.column(places), labels) if true in gatherers else column


def _require_same_length(n_predictions: int, n_rows: int) -> None:
    if n_predictions == n_rows:
        return
    advice = ""
    if n_predictions == n_rows + 1:
        advice = " If its first line is a header, name the column (--prediction)."
    elif n_predictions > n_rows:
        advice = " MOA adds to a file that exists: delete it, and run MOA again."
    raise InputError(
        f"it has {n_predictions:,} predictions, but the stream has {n_rows:,} rows.{advice}"
    )


def _decoded(predicted: Column, true: Column, labels: Column | None) -> Column:
    """MOA's predictions in the labels' own words.

    MOA writes each class as its position in the stream's header, where 0 can stand for "1".

    Args:
        predicted: The first value of each line.
        true: The second value of each line, which is the true class in the same code.
        labels: The stream's labels, which give the code away and show that the rows match.
    """
    if labels is None:
        raise InputError(
            "its lines have two values, as MOA writes the predicted and the true class. Name the"
            " stream's label column (--label), by which they are decoded."
        )
    absent = no_class(labels.values, two_classes=False)
    predicted, true, labels = (tidy(column, absent) for column in (predicted, true, labels))
    label_of = [labels.codes[true.first_row(code)] for code in range(len(true.values))]
    # A second code for one label is as wrong as a second label for one code.
    unique = [-2 if label in label_of[:code] else label for code, label in enumerate(label_of)]
    if (differing := true.translate(unique, MISSING, np.int16) != labels.codes).any():
        row = int(differing.argmax())
        raise InputError(
            f"the true class in {true.place(row)} does not match {labels.name} in"
            f" {labels.place(row)}. Are these predictions for this stream, in its order?"
        )
    meanings = dict(zip(map(canonical, true.values), label_of, strict=True))
    for code, value in enumerate(predicted.values):
        if canonical(value) not in meanings:
            raise InputError(
                f"{predicted.where(code)} predicts {value!r}, which is the true class of no row."
            )
    values = [labels.values[meanings[canonical(value)]] for value in predicted.values]
    return replace(predicted, values=values)
