"""A text file as blocks of whole lines."""

import codecs
import io
from collections.abc import Iterable, Iterator
from itertools import chain, count

from fairstream_eval.errors import InputError
from fairstream_eval.tables.table import Table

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
        codec = codecs.lookup(encoding or "utf-8").name
        self._rest = self._decode(chunks, "utf-8-sig" if codec == "utf-8" else codec)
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
        for block in chain(self._seen, self._rest):
            *skipped, rest = block.split("\n", skip)
            skip -= len(skipped)
            if rest:
                yield rest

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


class TextFileTable(Table):
    """A table in a text file."""

    text: Text

    @property
    def ends_abruptly(self) -> bool:
        return self.text.ends_abruptly
