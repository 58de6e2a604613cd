"""FORWARD: to be deleted with Learner.__reduce__."""

from dataclasses import dataclass
from typing import Any


@dataclass
class PortablePickle:
    contents: Any

    def load(self) -> Any:
        return self.contents


def pack(contents: object, folder: str | None) -> PortablePickle:
    return PortablePickle(contents)
