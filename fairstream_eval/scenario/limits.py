"""The sizes past which a scenario is refused. docs/scenarios.md lists them."""

from fairstream_eval.errors import InputError

ROWS = 10_000_000
PAIRS = 1_000_000
STREAM_CELLS = 500_000_000
COLUMNS = 1_000
VALUES = 1_000
PARENTS = 20
TABLE_CELLS = 5_000_000
PHASES = 1_000
CHANGES = 200
CONCEPT_BYTES = 1_000_000_000
SEARCHED_COLUMNS = 200
DECLARATION_BYTES = 30_000_000
DATA_BYTES = 1_000_000_000


def check(count: int, what: str, most: int, advice: str = "") -> None:
    """Refuse a count of `what` that is above `most`."""
    if count > most:
        raise InputError(f"{count:,} {what} are past the limit of {most:,}. {advice}".strip())
