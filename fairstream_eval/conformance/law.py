"""What a law is, and how one is tried on logs."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import lru_cache, partial

from hypothesis.strategies import SearchStrategy

from fairstream_eval.conformance.definition import Convention
from fairstream_eval.conformance.drawing import draw_examples
from fairstream_eval.conformance.log import GROUP, Log, shrink
from fairstream_eval.conformance.subject import Subject


@dataclass(frozen=True)
class Law:
    name: str
    reason: str
    find_counterexample: Callable[[Subject, int], str | None]  # given a seed
    applies: Callable[[Subject], bool] = lambda subject: True


def has_value(convention: Convention, log: Log) -> bool:
    return convention.value(log) is not None


@dataclass(frozen=True)
class OnLogs:
    """Tries the fixed logs, then drawn ones, and shrinks the first that draws a complaint."""

    complain: Callable[[Subject, Log], str | None]
    fixed: Callable[[str], Iterable[Log]]  # given the notion
    strategy: Callable[[Convention], SearchStrategy[Log]] | None = None
    examples: int = 5
    # Only these logs are this law's business, so that each fault is reported under its own name.
    concerns: Callable[[Convention, Log], bool] = has_value
    shrinks: bool = True

    def __call__(self, subject: Subject, seed: int) -> str | None:
        complain = partial(self._complain, subject)
        for log in map(subject.convention.named, self._logs(subject.convention, seed)):
            if complaint := complain(log):
                if self.shrinks:
                    log, complaint = shrink(log, complaint, complain)
                return f"{log}\n\n{complaint}"
        return None

    def _complain(self, subject: Subject, log: Log) -> str | None:
        return self.complain(subject, log) if self.concerns(subject.convention, log) else None

    def _logs(self, convention: Convention, seed: int) -> Iterator[Log]:
        for log in self.fixed(convention.notion):
            if log.rows[:, GROUP].max(initial=0) < convention.max_groups:
                yield log
        yield from _drawn(self, convention, seed)


@lru_cache(maxsize=128)
def _drawn(trial: OnLogs, convention: Convention, seed: int) -> list[Log]:
    if trial.strategy is None:
        return []
    relevant = trial.strategy(convention).filter(partial(trial.concerns, convention))
    return draw_examples(relevant, trial.examples, seed)
