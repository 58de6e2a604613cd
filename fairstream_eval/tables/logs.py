"""From files or a frame of predictions to a trace."""

from collections.abc import Iterable, Sequence
from contextlib import nullcontext
from dataclasses import replace

from fairstream_eval.errors import InputError
from fairstream_eval.files import StrPath
from fairstream_eval.tables.gathering import Gatherer, Places, Values, gather
from fairstream_eval.tables.identifiers import Identifiers
from fairstream_eval.tables.numbers import Numbers
from fairstream_eval.tables.opening import naming, open_table
from fairstream_eval.tables.prediction_files import read_predictions
from fairstream_eval.tables.sources import Frame, Source, describe, is_frame, log_sources
from fairstream_eval.tables.times import Times
from fairstream_eval.traces.columns import Column
from fairstream_eval.traces.encoding import MissingGroups, build_trace
from fairstream_eval.traces.groups import Bands, band_starts
from fairstream_eval.traces.trace import Trace


def read_log(
    source: StrPath | Frame | Iterable[StrPath | Frame],
    *,
    group: str | Sequence[str],
    prediction: str | None = None,
    label: str | None = None,
    protected: object = None,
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
        prediction_file: A file with a prediction for each row of `source`. If `prediction`
            names no column of it, it has no header, and may be as MOA writes it.
        names: The columns of CSV files without a header.
        encoding: That of text files, if not UTF-8.
        growing: Whether the last file is still being written. An unfinished line is left out.
    """
    headings = [group] if isinstance(group, str) or not isinstance(group, Iterable) else list(group)
    if not headings:
        raise InputError("name at least one group column.")
    if prediction is None and prediction_file is None:
        raise InputError("name the column of predictions, or a file of them.")
    if time is None and time_format is not None:
        raise InputError("a time format needs a time column.")
    groups = [
        Numbers(heading) if starts else Values(heading, few=True)
        for heading, starts in zip(headings, band_starts(headings, protected, bands), strict=True)
    ]
    name = "prediction" if prediction is None else prediction
    predictions = Values(name, few=True) if threshold is None else Numbers(name)
    labels = None if label is None else Values(label, few=True)
    times = None if time is None else Times(time, time_format)
    people = None if ids is None else Identifiers(ids)
    weighting, counting = (None if one is None else Numbers(one) for one in (weights, counts))

    sources = log_sources(source)
    optional = [
        None if prediction_file else predictions,
        labels,
        times,
        people,
        weighting,
        counting,
    ]
    places = _read(sources, [*groups, *filter(None, optional)], names, encoding, growing)
    true = labels.column(places) if labels else None
    if prediction_file is None:
        predicted = predictions.column(places)
    else:
        headed = prediction is not None
        predicted = read_predictions(prediction_file, predictions, headed, true, places, encoding)
    with naming(sources[0]) if len(sources) == 1 else nullcontext():
        features = [gatherer.column(places) for gatherer in groups]
        for gatherer, column in zip(groups, features, strict=True):
            for row in places.abrupt_ends if isinstance(gatherer, Values) else ():
                _refuse_cut_off(column, row)
        trace = build_trace(
            true,
            predicted,
            features,
            protected=protected,
            bands=bands,
            pos_label=pos_label,
            threshold=threshold,
            harmful=harmful,
            times=times.array() if times else None,
            ids=people.column(places) if people else None,
            weights=weighting.array() if weighting else None,
            counts=counting.array() if counting else None,
            changepoints=changepoints,
            missing_groups=missing_groups,
        )
    return replace(trace, notes=(*places.notes, *trace.notes))


def _read(
    sources: Sequence[Source],
    gatherers: Sequence[Gatherer],
    names: Sequence[str] | None,
    encoding: str | None,
    growing: bool,
) -> Places:
    places, several = Places(), len(sources) > 1
    wanted = [gatherer.heading for gatherer in gatherers]
    for number, source in enumerate(sources, 1):
        unfinished = growing and number == len(sources)
        with open_table(source, wanted, names, encoding, unfinished) as table:
            gather(table, gatherers, places, f" of {describe(source)}" * several)
        if table.ends_abruptly and unfinished:
            places.notes.append(f"the unfinished last line of {describe(source)} was left out")
        elif table.ends_abruptly and places.n_rows:
            places.abrupt_ends.append(places.n_rows - 1)
    if not places.n_rows:
        raise InputError(f"{describe(sources[-1])}: there are no rows to score.")
    if several and not any(map(is_frame, sources)):
        first, last = describe(sources[0]), describe(sources[-1])
        places.notes.append(f"{len(sources):,} files were read in turn, from {first} to {last}")
    return places


def _refuse_cut_off(groups: Column, row: int) -> None:
    """A file that stops within its last value would otherwise gain a group of one row."""
    if (code := groups.codes[row]) < 0:
        return
    last, names = str(groups.values[code]).strip(), (str(name).strip() for name in groups.values)
    longer = [name for name in names if name != last and name.startswith(last)]
    if longer and groups.sizes()[code] == 1:
        raise InputError(
            f"{groups.name} has {last!r} only in {groups.place(row)}, where the file stops."
            f" Is it {longer[0]!r} cut off? If not, end the line."
        )
