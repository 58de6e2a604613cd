"""From files or frames of predictions to a trace."""

from collections.abc import Iterable, Sequence
from contextlib import nullcontext
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from fairstream_eval.errors import InputError
from fairstream_eval.files import StrPath
from fairstream_eval.tables import reading
from fairstream_eval.tables.reading import Gatherer, Identifiers, Numbers, Places, Values, gather
from fairstream_eval.tables.sources import Frame, Source, describe, is_frame, log_sources
from fairstream_eval.tables.times import Times
from fairstream_eval.traces.columns import (
    MAX_SPELLINGS,
    MISSING,
    Column,
    alike,
    canonical,
    no_class,
    plain,
    tidy,
)
from fairstream_eval.traces.encoding import MissingGroups, build_trace
from fairstream_eval.traces.factors import CALENDAR
from fairstream_eval.traces.groups import Bands, band_starts, one_or_more
from fairstream_eval.traces.trace import Trace

_COLUMNS = "prediction group label time ids weights counts within subgroups"
_OPTIONS = "threshold pos_label harmful protected reference bands time_format missing_groups"


def read_log(
    source: StrPath | Frame | Iterable[StrPath | Frame],
    *,
    group: str | Sequence[str],
    prediction: str | None = None,
    label: str | None = None,
    protected: object = None,
    reference: object = None,
    within: str | Sequence[str] | None = None,
    subgroups: str | Sequence[str] | None = None,
    bands: Bands | None = None,
    pos_label: object = None,
    threshold: float | None = None,
    harmful: bool | None = None,
    time: str | None = None,
    time_format: str | None = None,
    ids: str | None = None,
    weights: str | None = None,
    counts: str | None = None,
    changepoints: Iterable[int] | None = None,
    missing_groups: MissingGroups = "error",
    prediction_file: StrPath | None = None,
    names: Sequence[str] | None = None,
    encoding: str | None = None,
    growing: bool = False,
) -> Trace:
    """Read a log of predictions, and check and encode its rows.

    Args:
        source: A CSV, TSV, Parquet, JSON Lines, ARFF or Excel file, a folder of them, "-" for
            standard input, a pandas or polars frame, or a list of any of these.
        group: The column of groups, or several columns for their intersections.
        prediction: The column of predicted labels or, with a threshold, of scores.
        label: The column of true labels, if there is one. Some rows may have none.
        protected: The group that stands against the rest: a value, a range such as
            `{"below": 25}`, or a list of them.
        reference: The group that each other one, or only the protected one, is compared with.
        within: Columns within whose values the groups are compared. With `time`, also "day",
            "week", "month", "quarter", "year", "hour" or "weekday", unless a column has that name.
        subgroups: The columns to search for a subgroup that is harmed.
        bands: The numbers at which new groups start, or such numbers by column.
        pos_label: The positive one of two classes, or a list among any number of classes.
        threshold: A score at or above it is a positive prediction.
        harmful: Whether a positive prediction is bad news for the person.
        time: The column of dates or numbers by which the rows are sorted.
        time_format: A format as for `strptime`, or "unix" or "unix-ms". Most dates need none.
        ids: The column that names the person whom each row is about.
        weights: The column of survey weights.
        counts: The column that says how many decisions each row stands for.
        changepoints: The first row of each new concept, counted from 0 in the sorted rows.
        missing_groups: Whether a row without a group is an "error", or a row to "drop".
        prediction_file: A file with the predictions for the rows of `source`. It is joined on
            `ids` if it has that column, and is otherwise in the same order. Without `prediction`
            it has no header, and may be as MOA writes it.
        names: The columns of CSV files without a header.
        encoding: That of text files, if not UTF-8.
        growing: Whether the last file is still being written. An unfinished line is left out,
            and the ids are kept, so that a monitor knows people who return.

    Returns:
        The rows as a trace, for `score_trace`, `Monitor.update_trace` or `save_trace`.

    Raises:
        InputError: A file, a cell or an option is faulty. The message names the line and the cause.

    Examples:
        >>> import pandas as pd
        >>> import fairstream_eval as fs
        >>> log = pd.DataFrame({"sex": ["F", "F", "M", "M"], "risk": [0.2, 0.9, 0.7, 0.8]})
        >>> trace = fs.read_log(log, group="sex", prediction="risk", threshold=0.5)
        >>> trace.group_names, trace.predictions.tolist()
        (('F', 'M'), [0, 1, 1, 1])
        >>> fs.score_trace(trace)["demographic_parity", "full"].value
        0.5
    """
    given = {name: value for name, value in locals().items() if value is not None}
    if missing_groups == "error":  # A report names only the options that were set.
        del given["missing_groups"]
    if not (headings := _headings(group)):
        raise InputError("name at least one group column.")
    if prediction is None and prediction_file is None:
        raise InputError("name the column of predictions, or a file of them.")
    if time is None and time_format is not None:
        raise InputError("a time format needs a time column.")
    starts = band_starts(headings, protected, bands, reference)
    groups = [
        Numbers(heading) if cuts else Values(heading, few=True)
        for heading, cuts in zip(headings, starts, strict=True)
    ]
    predictions = _predictions(prediction, threshold is not None)
    labels = None if label is None else Values(label, few=True)
    times = None if time is None else Times(time, time_format)
    people = None if ids is None else Identifiers(ids)
    weighting, counting = (None if one is None else Numbers(one) for one in (weights, counts))
    strata, searched = (list(map(Values, _headings(some))) for some in (within, subgroups))
    periods = [one for one in strata if one.heading in CALENDAR]

    sources = log_sources(source)
    file = None
    if prediction_file is not None:
        file = _PredictionFile(prediction_file, predictions, prediction is not None, encoding)
    shared = [Gatherer(one.heading) for one in file.others] if file else []
    named = [None if file else predictions, labels, times, people, weighting, counting]
    needed = [*groups, *filter(None, named), *searched, *(s for s in strata if s not in periods)]
    places, read = _read(sources, needed, [*periods, *shared], names, encoding, growing)

    true = labels.column(places) if labels else None
    if file:
        predicted = file.for_rows(places, true, ids, [one for one in shared if one in read])
    else:
        predicted = predictions.column(places)
    with reading.naming(sources[0]) if len(sources) == 1 else nullcontext():
        trace = build_trace(
            true,
            predicted,
            [_uncut(one.column(places), places.abrupt_ends) for one in groups],
            protected=protected,
            reference=reference,
            within=[one.column(places) if one in read else one.heading for one in strata],
            subgroups=[one.column(places) for one in searched],
            bands=bands,
            pos_label=pos_label,
            threshold=threshold,
            harmful=harmful,
            times=times.array(places) if times else None,
            ids=people.column(places) if people else None,
            weights=weighting.array() if weighting else None,
            counts=counting.array() if counting else None,
            changepoints=changepoints,
            missing_groups=missing_groups,
        )
    # A monitor recognises returning people by their ids. Counts would renumber the codes.
    known = people.texts() if people and growing and not counting else None
    notes, provenance = (*places.notes, *trace.notes), _provenance(sources, given, predicted)
    return replace(trace, notes=notes, provenance=provenance, id_values=known)


def _headings(given: Any) -> list[Any]:
    several = isinstance(given, Iterable) and not isinstance(given, str)
    headings = [] if given is None else list(given) if several else [given]
    if len(headings) > MAX_SPELLINGS or hasattr(given, "iloc"):
        raise InputError("read_log takes the names of columns. To give their values, use fs.score.")
    return list(dict.fromkeys(headings))


def _predictions(heading: str | None, scores: bool) -> Values | Numbers:
    heading = "prediction" if heading is None else heading
    return Numbers(heading) if scores else Values(heading, few=True)


def _read(
    sources: Sequence[Source],
    needed: Sequence[Gatherer],
    optional: Sequence[Gatherer],
    names: Sequence[str] | None,
    encoding: str | None,
    growing: bool,
) -> tuple[Places, list[Gatherer]]:
    """The rows' places, and the gatherers that were filled.

    An `optional` one is filled if the first source with rows has its column.
    """
    places, several, gatherers = Places(), len(sources) > 1, list(needed)
    for number, source in enumerate(sources, 1):
        is_growing, constants = growing and number == len(sources), reading.partition_values(source)
        wanted = [one.heading for one in needed if one.heading not in constants]
        with reading.open_table(source, wanted, names, encoding, is_growing) as table:
            if not places.n_rows:
                present = set(map(plain, [*table.names, *constants]))
                gatherers = [*needed, *(one for one in optional if plain(one.heading) in present)]
            gather(table, gatherers, places, describe(source) * several, constants)
        if table.text and table.text.unfinished and is_growing:
            places.notes.append(f"the unfinished last line of {describe(source)} was left out")
        elif table.text and table.text.unfinished and places.n_rows:
            places.abrupt_ends.append(places.n_rows - 1)
    if not places.n_rows:
        raise InputError(f"{describe(sources[-1])}: there are no rows to score.")
    return places, gatherers


def _uncut(groups: Column, last_rows: Sequence[int]) -> Column:
    """A file that stops within its last value would otherwise gain a group of one row."""
    for row in last_rows if isinstance(groups.values, list) else ():
        if (code := groups.codes[row]) != MISSING and groups.sizes()[code] == 1:
            names = [str(name).strip() for name in groups.values]
            for longer in (n for n in names if n != names[code] and n.startswith(names[code])):
                raise InputError(
                    f"{groups.name} has {names[code]!r} only in {groups.place(row)}, where the file"
                    f" stops. Is it {longer!r} cut off? If not, end the line."
                )
    return groups


def _provenance(
    sources: Sequence[Source], given: dict[str, Any], predicted: Column
) -> dict[str, str]:
    """What a report says of the log's origin. It is forwarded, so it names no folder."""

    def name(source: Source) -> str:
        return "a data frame" if is_frame(source) else Path(describe(source)).name

    def joined(values: object, word: str = ",") -> str:
        return f"{word} ".join(map(str, one_or_more(values)))

    files = joined([name(source) for source in sources[:3]])
    files += f" and {len(sources) - 3:,} more" * (len(sources) > 3)
    if "prediction_file" in given:
        files += f", with predictions from {name(given['prediction_file'])}"
    wanted = one_or_more(given.get("pos_label", 1))
    if "threshold" in given:
        positive = f"of {given['threshold']:.15g} or more"
    else:
        spelt = [value for value in predicted.values if alike(value, wanted)]
        positive = f"= {joined(spelt or wanted, ' or')}"
    facts = {
        "files": files,
        "columns": "; ".join(f"{k} = {joined(given[k])}" for k in _COLUMNS.split() if k in given),
        "options": "; ".join(f"{k} = {given[k]}" for k in _OPTIONS.split() if k in given),
        "positive": f"{given.get('prediction', 'prediction')} {positive}",
    }
    return {key: text for key, text in facts.items() if text}


def read_predictions(
    path: StrPath,
    labels: Column,
    *,
    column: str | None = None,
    scores: bool = False,
    encoding: str | None = None,
) -> Column:
    """The predictions in a file that has one for each row of a stream, in the stream's order.

    Args:
        path: The file.
        labels: The stream's labels, by which MOA's lines are decoded and checked.
        column: The name of the predictions, if the file has a header.
        scores: Whether they are numbers for a threshold.
        encoding: That of the file, if not UTF-8.
    """
    file = _PredictionFile(path, _predictions(column, scores), column is not None, encoding)
    return file.for_rows(Places(("row {}", range(len(labels.codes)))), labels)


class _PredictionFile:
    """Predictions in a file of their own.

    Unless it is `headed`, each line holds a prediction, which may be followed by the true class.
    """

    def __init__(
        self, path: StrPath, predictions: Values | Numbers, headed: bool, encoding: str | None
    ) -> None:
        self.path, self.places = path, Places()
        self.others: list[Gatherer] = []  # the columns that may show which row each is for
        true, names = [], None if headed else list[str]()
        with reading.open_table(path, [predictions.heading], names, encoding) as table:
            if headed:
                spelt = list(map(plain, [predictions.heading, *table.names]))
                self.others = [Gatherer(n) for n in table.names if spelt.count(plain(n)) == 1]
            elif len(table.names) > (2 if isinstance(predictions, Values) else 1):
                raise InputError("it has several columns. Name the right one (--prediction).")
            else:
                true = [Values("true class", few=True) for _ in table.names[1:]]
                table.names = [gatherer.heading for gatherer in (predictions, *true)]
            gather(table, [predictions, *true, *self.others], self.places, describe(path))
        self.predicted, *self.true = (one.column(self.places) for one in (predictions, *true))

    def for_rows(
        self,
        log: Places,
        labels: Column | None,
        ids: str | None = None,
        shared: Sequence[Gatherer] = (),
    ) -> Column:
        """A prediction for each row of a log.

        Args:
            log: The places of the log's rows. A note on the join is added to them.
            labels: The log's labels, if it has any.
            ids: The name of the log's ids, on which the file is joined if it has them too.
            shared: The log's columns whose names the file has too.
        """
        own = {plain(one.heading): one for one in self.others}

        def codes(theirs: Gatherer) -> list[Any]:
            both = Identifiers(theirs.heading)
            for batch in (*theirs.parts, *own[plain(theirs.heading)].parts):
                both.add(batch)
            return np.split(both.column(log).codes, [log.n_rows])

        with reading.naming(self.path):
            keys = [one for one in shared if ids is not None and plain(one.heading) == plain(ids)]
            if keys and self.places.n_rows and not np.array_equal(*(pair := codes(keys[0]))):
                return self._joined(str(ids), log, *pair)
            if surplus := self.places.n_rows - log.n_rows:
                raise InputError(
                    f"it has {log.n_rows + surplus:,} predictions for {log.n_rows:,} rows."
                    + " If its first line is a header, name it (--prediction)." * (surplus == 1)
                    + " MOA adds to a file that exists: delete it, and run again." * (surplus > 1)
                )
            for column in shared:
                try:
                    wanted, found = codes(column)
                except InputError:  # It holds large measurements, which show nothing of the order.
                    continue
                if (moved := wanted != found).any() and (np.sort(wanted) == np.sort(found)).all():
                    raise InputError(
                        f"its rows are in another order than the log's, as {column.heading!r} shows"
                        f" in {self.places(int(moved.argmax()))}. Name a column that has a"
                        " different id for each row in both files (--id), to join them on it."
                    )
            return _decoded(self.predicted, self.true[0], labels) if self.true else self.predicted

    def _joined(self, heading: str, log: Places, wanted: Any, found: Any) -> Column:
        """The prediction for each of the `wanted` ids, given the id that is `found` beside each."""
        for codes, place in ((wanted, log), (found, self.places)):
            sizes = np.append(np.bincount(codes[codes != MISSING]), 0)[codes]
            if (sizes != 1).any():
                row = int(np.argmax(sizes != 1))
                fault = "is repeated" if sizes[row] else "is missing"
                raise InputError(
                    f"its rows differ from the log's in {heading!r}, and cannot be joined on it,"
                    f" since the id in {place(row)}{' of the log' * (place is log)} {fault}. Give"
                    " each row an id of its own, or write both files in one order."
                )
        row_of = np.full(len(wanted) + len(found), MISSING)
        row_of[found] = np.arange(len(found))
        rows = row_of[wanted]
        lacking, extra = np.flatnonzero(rows == MISSING), np.flatnonzero(~np.isin(found, wanted))
        if len(lacking) and len(extra):
            here, there = self.places(int(extra[0])), log(int(lacking[0]))
            raise InputError(
                f"{len(extra):,} of its ids are not in the log, as in {here}, and"
                f" it lacks {len(lacking):,} of the log's, as in {there} of the log. Are"
                f" these predictions for this log, and is {heading!r} spelt alike in both?"
            )
        log.notes.append(
            f"the predictions were joined on {heading!r}"
            + f", and {len(lacking):,} rows have none" * bool(len(lacking))
            + f", and {len(extra):,} for other ids were left out" * bool(len(extra))
        )
        codes = np.append(self.predicted.codes, [MISSING])  # Rows without one pick the last.
        return replace(self.predicted, codes=codes).subset(rows)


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
    # Codes and labels must match one to one, so a label's second code gets -2, which no row has.
    unique = [-2 if label in label_of[:code] else label for code, label in enumerate(label_of)]
    if (differing := true.translate(unique, MISSING, np.int16) != labels.codes).any():
        row = int(differing.argmax())
        raise InputError(
            f"the true class in {true.place(row)} does not match {labels.name} in"
            f" {labels.place(row)}. Are these predictions for this stream, in its order?"
        )
    classes = (labels.values[code] for code in label_of)
    meanings = dict(zip(map(canonical, true.values), classes, strict=True))
    for code, value in enumerate(predicted.values):
        if canonical(value) not in (0, *meanings):
            raise InputError(
                f"{predicted.where(code)} predicts {value!r}, which is the true class of no row."
            )
    values = [meanings.get(canonical(value)) for value in predicted.values]
    note = "MOA writes class 0 for no votes, and no row has that class, so it is no prediction"
    return replace(predicted, values=values, notes=(*predicted.notes, *[note] * (None in values)))
