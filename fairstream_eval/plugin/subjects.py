"""The learners and metrics under test, from lines such as `deep=mymodel:Tree(depth=8)`."""

import re
from contextlib import chdir
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from fairstream_eval.conformance import Check, metric_checks
from fairstream_eval.errors import unknown
from fairstream_eval.learners import BUILT_IN, Learner, load_learner
from fairstream_eval.learners.importing import split_arguments
from fairstream_eval.plugin.options import Options, number

_ALIAS = re.compile(r"(?:([^=:(]+)=)?(.*)", re.DOTALL)


@dataclass(frozen=True)
class Subject:
    line: str  # what names it on the command line
    alias: str | None
    source: str
    arguments: dict[str, Any]
    folder: Path

    @classmethod
    def parse(cls, line: str, folder: Path) -> Self:
        alias, rest = _ALIAS.findall(line)[0]
        return cls(line, alias.strip() or None, *split_arguments(rest), folder)

    @property
    def name(self) -> str:
        return self.alias or self.source.rpartition(":")[2].strip()

    @property
    def handles(self) -> tuple[str, ...]:
        """What other settings may call it."""
        return (self.name,) if self.alias else (self.name, self.source)


def configured(options: Options, setting: str) -> list[Subject]:
    return [Subject.parse(line, options.home) for line in options.configured.get(setting, ())]


def select(options: Options, setting: str) -> list[Subject]:
    """The command line's, which may pick configured ones by name, or else all of those."""
    with options.blaming(setting):
        known = configured(options, setting)
        if setting not in options.typed:
            return known
        by_handle = {handle: subject for subject in known for handle in subject.handles}
        lines = dict.fromkeys(options.typed[setting])
        folder = options.folder(setting)
        return [by_handle.get(line) or Subject.parse(line, folder) for line in lines]


def known_handles(options: Options) -> list[str]:
    """The learners and metrics that a setting may speak of, whether or not they run this time."""
    subjects = [
        subject
        for setting in ("learner", "metric")
        for subject in (*select(options, setting), *configured(options, setting))
    ]
    return [*(handle for subject in subjects for handle in subject.handles), *BUILT_IN]


def load(subject: Subject, options: Options) -> Learner:
    feeding = {}
    for setting in ("encoding", "chunk_size"):
        with options.blaming(setting):
            for target, value in sorted(options.pairs(setting), key=lambda pair: bool(pair[0])):
                if target in ("", *subject.handles):
                    feeding[setting] = number(value)
                elif target not in (known := known_handles(options)):
                    raise unknown("learner", target, known)
    with chdir(subject.folder):
        return load_learner(subject.source, name=subject.name, params=subject.arguments, **feeding)


def load_metric_checks(subject: Subject) -> list[Check]:
    valid = ["notion", *(metric_checks.__kwdefaults__ or ())]
    for key in subject.arguments.keys() - valid:
        raise unknown(f"option for the metric {subject.name}:", key, valid)
    with chdir(subject.folder):
        return metric_checks(subject.source, **subject.arguments)
