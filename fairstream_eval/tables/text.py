"""A text file as blocks of whole lines, and the formats that have one row on each line."""

import codecs
import io
from abc import abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import chain, count

import numpy as np

from fairstream_eval.errors import InputError
from fairstream_eval.tables.table import Batch, Cells, Table

BLOCK_BYTES = 2**20
MAX_LINE = 2**24  # characters


class Text:
    """Decoded blocks of whole lines, each ended by a line feed whatever the file ends it with.

    Args:
        chunks: The file's bytes.
        encoding: Their encoding, if not UTF-8.
        growing: Whether the file is still being written, so that an unfinished line is left out.
    """

    def __init__(
        self, chunks: Iterable[bytes], encoding: str | None = None, growing: bool = False
    ) -> None:
        self.growing = growing
        self.ends_abruptly = False  # once it is read: whether its last line had no end
        self._rest = self._decode(chunks, encoding or "utf-8-sig")
        self._seen: list[str] = []

    def preview(self) -> Iterator[str]:
        """The lines from the start, which are kept for `blocks`."""
        for index in count():
            if index == len(self._seen):
                if (block := next(self._rest, None)) is None:
                    return
                self._seen.append(block)
            yield from io.StringIO(self._seen[index])

    def blocks(self, skip: int = 0) -> Iterator[str]:
        """The text after the first `skip` lines, which `preview` has shown."""
        start = "".join(self._seen).split("\n", skip)[-1]
        return filter(None, chain([start], self._rest))

    def _decode(self, chunks: Iterable[bytes], encoding: str) -> Iterator[str]:
        decoder = io.IncrementalNewlineDecoder(codecs.getincrementaldecoder(encoding)(), True)
        rest = ""
        for chunk in chain(chunks, [] if self.growing else [b""]):
            whole, end, rest = (rest + decoder.decode(chunk, final=not chunk)).rpartition("\n")
            if len(rest) > MAX_LINE:
                raise InputError(
                    f"it has a line of over {MAX_LINE:,} characters, which is the limit."
                )
            if end:
                yield whole + end
        closed = rest.endswith(('"', "'", "}")) and not self.growing
        self.ends_abruptly = bool(rest) and not closed
        if rest and not self.growing:
            yield rest + "\n"


class TextTable(Table):
    """A table whose rows follow `skip` lines of titles and headings."""

    text: Text
    skip = 0

    @property
    def ends_abruptly(self) -> bool:
        return self.text.ends_abruptly


class LineTable(TextTable):
    """A format with a row on each line. Logs repeat their lines, so each is parsed only once."""

    @abstractmethod
    def parser(self, positions: Sequence[int]) -> Callable[[str], Sequence[object] | None]:
        """A function from a line to its cells at `positions`, or to None if it holds no row."""

    def batches(self, positions: Sequence[int]) -> Iterator[Batch]:
        parse, first = self.parser(positions), self.skip + 1
        for block in self.text.blocks(self.skip):
            lines = block.split("\n")[:-1]
            rows, row_of = [], dict.fromkeys(lines, -1)
            try:
                for line in row_of:
                    if (row := parse(line)) is not None:
                        row_of[line] = len(rows)
                        rows.append(row)
            except InputError as error:
                raise InputError(f"line {first + lines.index(line)} {error}") from error
            codes = np.fromiter(map(row_of.get, lines), np.int32, len(lines))
            kept = np.flatnonzero(codes >= 0)
            numbers = range(first, first + len(lines)) if len(kept) == len(lines) else first + kept
            if rows:
                columns = map(_distinct, zip(*rows, strict=True))
                yield Batch(numbers, [(own[codes[kept]], values) for own, values in columns])
            first += len(lines)


def _distinct(cells: Sequence[object]) -> Cells:
    codes = dict(zip(dict.fromkeys(cells), count()))
    return np.fromiter(map(codes.get, cells), np.int32, len(cells)), list(codes)
