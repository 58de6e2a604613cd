"""The learners and metrics under test, from lines such as `deep=mymodel:Tree(depth=8)`."""

import ast
import re
from contextlib import chdir
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from fairstream_eval._pytest.options import Options, number
from fairstream_eval.conformance import Check, metric_checks
from fairstream_eval.errors import InputError, unknown
from fairstream_eval.learners import BUILT_IN, Learner, load_learner
from fairstream_eval.learners.importing import import_object

# A source with a colon ends in a name, so brackets in a file's path are not taken for arguments.
_LINE = re.compile(
    r"(?:(?P<alias>[^=:]+)=)?(?P<source>.*?:\s*[\w.]+|[^(:]+?)\s*(?P<call>\(.*\))?", re.DOTALL
)


@dataclass(frozen=True)
class Subject:
    line: str  # what names it on the command line
    alias: str | None
    source: str
    arguments: dict[str, Any]
    folder: Path

    @classmethod
    def parse(cls, line: str, folder: Path) -> Self:
        if not (match := _LINE.fullmatch(line.strip())):
            raise InputError(f"{line!r} must have the form [NAME=]module:attr[(KEY=VALUE, ...)].")
        alias = match["alias"] and match["alias"].strip()
        return cls(line, alias, match["source"].strip(), _arguments(match["call"]), folder)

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
        return metric_checks(import_object(subject.source)[0], **subject.arguments)


def _arguments(call: str | None) -> dict[str, Any]:
    try:
        tree = ast.parse(f"f{call or '()'}", mode="eval").body
        if isinstance(tree, ast.Call) and isinstance(tree.func, ast.Name) and not tree.args:
            return {word.arg or "**": ast.literal_eval(word.value) for word in tree.keywords}
    except (SyntaxError, ValueError, TypeError):
        pass
    raise InputError(
        f"cannot read the arguments {call}. Write KEY=VALUE with Python's plain values, and text in"
        " quotes, as in (depth=8, column='{sensitive}'). For anything else, name a factory."
    )
