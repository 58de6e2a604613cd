"""The random generators of Python, NumPy and PyTorch: seeding them, and putting them back."""

import random
import sys
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import Any

import numpy as np

from fairstream_eval.learners.parts import parts_of


def generator_types() -> tuple[type, ...]:
    """The kinds of random generator. PyTorch's is known only if someone else has imported it."""
    of_torch = [torch.Generator] if (torch := sys.modules.get("torch")) else []
    return random.Random, np.random.RandomState, np.random.Generator, *of_torch


def global_generators() -> list[Any]:
    """The generators behind `random.random`, `numpy.random.random` and `torch.rand`."""
    found = [random.random.__self__, np.random.random.__self__]  # type: ignore[attr-defined]
    if torch := sys.modules.get("torch"):
        found += [torch.default_generator, *torch.cuda.default_generators]
    return found


def generators_in(model: object) -> list[Any]:
    """The random generators that a model holds, however deep."""
    kinds = generator_types()
    return [part for part in parts_of(model) if isinstance(part, kinds)]


def reseed(generator: Any, seed: int) -> None:
    """Seed a generator of any kind, in place."""
    if isinstance(generator, np.random.Generator):
        generator.bit_generator.state = type(generator.bit_generator)(seed).state
    elif isinstance(generator, np.random.RandomState):
        generator.seed(seed % 2**32)
    elif isinstance(generator, random.Random):
        generator.seed(seed)
    else:
        generator.manual_seed(seed % 2**64)


def seed_globally(seed: int) -> None:
    """Give each global generator this seed."""
    for generator in global_generators():
        reseed(generator, seed)


class RandomStates:
    """The present states of the global random generators, and of these others."""

    def __init__(self, others: Iterable[Any] = ()) -> None:
        # The operating system's generator has no state to save.
        others = (one for one in others if not isinstance(one, random.SystemRandom))
        self._generators = [*global_generators(), *others]
        self.save()

    def save(self) -> None:
        """Take the generators' states anew."""
        self.states = list(map(_state_of, self._generators))

    def restore(self) -> None:
        """Put each generator back into its saved state."""
        for generator, state in zip(self._generators, self.states, strict=True):
            if isinstance(generator, np.random.Generator):
                generator.bit_generator.state = state
            elif isinstance(generator, random.Random):
                generator.setstate(state)
            else:
                generator.set_state(state)

    def reseed(self, seed: int) -> None:
        """Give each generator a seed of its own, so that no two draw the same numbers."""
        for number, generator in enumerate(self._generators, seed):
            reseed(generator, number)


@contextmanager
def private_randomness(seed: int, others: Iterable[Any] = ()) -> Iterator[None]:
    """Seed the global generators for the block, then restore them and these other generators."""
    saved = RandomStates(others)
    try:
        seed_globally(seed)
        yield
    finally:
        saved.restore()


def draws_undone(model: object) -> AbstractContextManager[None]:
    """After the block, the model's random generators and the global ones are as they were."""
    return private_randomness(0, generators_in(model))


def _state_of(generator: Any) -> Any:
    if isinstance(generator, np.random.Generator):
        return generator.bit_generator.state
    if isinstance(generator, np.random.RandomState):
        return generator.get_state(legacy=False)
    return generator.getstate() if isinstance(generator, random.Random) else generator.get_state()
