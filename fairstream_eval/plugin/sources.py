"""The learners and metrics under test, from lines such as `deep=mymodel:Tree(depth=8)`."""

import inspect
import re
from contextlib import chdir
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from fairstream_eval.conformance import Check
from fairstream_eval.errors import InputError, unknown
from fairstream_eval.learners import Learner, load_learner
from fairstream_eval.learners.importing import split_arguments
from fairstream_eval.plugin.project import Project

_ALIAS = re.compile(r"(?:([^=:(]+)=)?(.*)", re.DOTALL)


@dataclass(frozen=True)
class NamedSource:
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
        """What other options may call it."""
        return (self.name,) if self.alias else (self.name, self.source)

    def learner(self, project: Project) -> Learner:
        feeding = project.feeding(self.handles)
        with chdir(self.folder):
            return load_learner(self.source, name=self.name, params=self.arguments, **feeding)

    def metric_checks(self) -> list[Check]:
        from fairstream_eval.conformance import metric_checks

        if ":" not in self.source:
            raise InputError(
                "--fairstream-metric checks the laws of your own code, named as module:attr."
                f" To score {self.source}, write --fairstream-metrics={self.source}."
            )
        _, *valid = inspect.signature(metric_checks).parameters
        for keyword in self.arguments.keys() - valid:
            raise unknown(f"option for the metric {self.name}:", keyword, valid)
        with chdir(self.folder):
            return metric_checks(self.source, **self.arguments)


def configured(project: Project, option: str) -> list[NamedSource]:
    """The learners or metrics of the configuration file."""
    with project.blaming(option):
        lines = project.configured.get(option, ())
        return [NamedSource.parse(line, project.home) for line in lines]


def selected(project: Project, option: str) -> list[NamedSource]:
    """The command line's, which may pick configured ones by name, or else all of those."""
    known = configured(project, option)
    if option not in project.typed:
        return known
    by_handle = {handle: source for source in known for handle in source.handles}
    with project.blaming(option):
        lines = dict.fromkeys(project.typed[option])
        return [by_handle.get(line) or NamedSource.parse(line, project.cwd) for line in lines]
