"""A log's scores and verdict, as `score` returns them and reports take them."""

from collections.abc import Mapping
from dataclasses import dataclass, fields
from typing import TYPE_CHECKING, ClassVar, Self, TypeAlias

from fairstream_eval.errors import InputError
from fairstream_eval.files import StrPath
from fairstream_eval.scores.limits import Limits
from fairstream_eval.scores.scorecard import Scorecard, Summary, summarise
from fairstream_eval.scores.verdict import Verdict, judge
from fairstream_eval.text_table import html_text

if TYPE_CHECKING:
    from fairstream_eval.harness.results import Outcome

Reported: TypeAlias = "Outcome | Audit"


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Audit(Scorecard):
    """The scorecard of one log, with the log's name and its verdict.

    It is false if it has a verdict other than "passed", so that a bare `assert` fails.

    Attributes:
        name: What reports call the log.
        verdict: None if no limit was set.
    """

    name: str = "the log"
    verdict: Verdict | None = None
    # Reports ask these of all that they show. A log cannot crash or be run again.
    error: ClassVar[None] = None
    expected_failure: ClassVar[None] = None
    rerun: ClassVar[None] = None

    @classmethod
    def of(cls, card: Scorecard, name: str = "the log", limits: Limits | None = None) -> Self:
        """Name a scorecard, and judge it.

        Args:
            card: The log's scores.
            name: What reports call the log, such as its file name.
            limits: What to judge it against. Without them it has no verdict.

        Returns:
            The same scores, with the name and the verdict.
        """
        scores = {field.name: getattr(card, field.name) for field in fields(Scorecard)}
        scores["limits"] = limits or card.limits  # Subgroups are searched against these.
        return cls(**scores, name=name, verdict=judge([card], limits) if limits else None)

    @property
    def status(self) -> str:
        """The verdict's status, or "scored" if there is no verdict."""
        return "scored" if self.verdict is None else self.verdict.status

    @property
    def cards(self) -> tuple[Scorecard, ...]:
        """A log has one scorecard, where a learner has one for each seed."""
        return (self,)

    def summary(self, metric: str, segmentation: str) -> Summary:
        """Give one score with its interval, as a learner's outcome does.

        Args:
            metric: The name of a metric that was scored.
            segmentation: The name of a segmentation that was scored.

        Returns:
            The value, its 95% interval, its coverage and its noise floor.
        """
        return summarise([self[metric, segmentation]])

    def report(self, path: StrPath, limits: Limits | Mapping[str, float] | None = None) -> None:
        """Write the scores and the verdict to a file.

        Args:
            path: Its extension chooses the format: .html, .json, .csv, .md, .tex or .txt.
            limits: What to judge the log against, such as {"equal_opportunity": 0.05}. A log that
                has no verdict yet is judged against the default limits, if their metric was scored.

        Raises:
            InputError: If the file cannot be written, or a metric with a limit was not scored.
        """
        from fairstream_eval.report import write_report

        if limits is None and self.verdict is None:
            default = Limits()
            limits = default if all((m, self.judged) in self for m in default.metrics) else None
        if isinstance(limits, Mapping):
            limits = Limits.of(limits)
        for name in limits.metrics.keys() - {cell.metric for cell in self} if limits else ():
            raise InputError(f"{name} has a limit but was not scored. Add it to `metrics`.")
        write_report([self if limits is None else self.of(self, self.name, limits)], path)

    def __bool__(self) -> bool:
        return self.verdict is None or bool(self.verdict)

    def __repr__(self) -> str:
        return "\n".join([*self._verdict_lines(), super().__repr__()])

    def _repr_html_(self) -> str:
        lines = (f"<p>{html_text(line)}</p>" for line in self._verdict_lines())
        return "".join(lines) + super()._repr_html_()

    def _verdict_lines(self) -> list[str]:
        """The table alone would read as a pass where a stretch or a subgroup is unfair."""
        from fairstream_eval.report import explain

        is_told = self.verdict is not None or self.trace.subgroup_columns
        return explain(self).splitlines() if is_told else []
