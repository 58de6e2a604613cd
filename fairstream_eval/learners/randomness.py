"""The random generators of Python, NumPy and PyTorch: seeding them, and putting them back."""

import random
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any, TypeVar

import numpy as np

from fairstream_eval.learners.parts import parts_of

T = TypeVar("T")
_GENERATORS = (random.Random, np.random.RandomState, np.random.Generator)


def is_generator(part: object) -> bool:
    """PyTorch's are known only if someone else has imported it."""
    return isinstance(part, (_GENERATORS, getattr(sys.modules.get("torch"), "Generator", ())))


def global_generators() -> list[Any]:
    """Those behind `random.random`, `numpy.random.random` and `torch.rand`."""
    found = [random.random.__self__, np.random.random.__self__]  # type: ignore[attr-defined]
    if torch := sys.modules.get("torch"):
        found += [torch.default_generator, *torch.cuda.default_generators]
    return found


def reseed(generator: Any, seed: int) -> None:
    if isinstance(generator, np.random.Generator):
        generator.bit_generator.state = type(generator.bit_generator)(seed).state
    elif isinstance(generator, np.random.RandomState):
        generator.seed(seed % 2**32)
    elif isinstance(generator, random.Random):
        generator.seed(seed)
    else:
        generator.manual_seed(seed % 2**64)


def state_of(generator: Any) -> Any:
    if isinstance(generator, np.random.Generator):
        return generator.bit_generator.state
    if isinstance(generator, np.random.RandomState):
        return generator.get_state(legacy=False)
    return generator.getstate() if isinstance(generator, random.Random) else generator.get_state()


def has_state(part: object) -> bool:
    """Whether this is a generator that can be put back, unlike the operating system's."""
    return is_generator(part) and not isinstance(part, random.SystemRandom)


@contextmanager
def private_randomness(seed: int, others: Iterable[Any] = ()) -> Iterator[None]:
    """Seed the global generators for the block, then restore them and these other generators."""
    with ExitStack() as undo:
        for generator in (*global_generators(), *others):
            undo.callback(_setter(generator), state_of(generator))
        for generator in global_generators():
            reseed(generator, seed)
        yield


@contextmanager
def draws_undone(model: object) -> Iterator[None]:
    """After the block, the model's random generators and the global ones are as they were."""
    with private_randomness(0, filter(has_state, parts_of(model))):
        yield


def keeping_draws(call: Callable[[Any], T], model: object) -> Callable[[Any], T]:
    """The call, after which the model's generators and the global ones are as they were."""
    generators = [*global_generators(), *filter(has_state, parts_of(model))]
    setters = list(map(_setter, generators))

    def kept(argument: Any) -> T:
        states = list(map(state_of, generators))
        result = call(argument)
        for setter, state in zip(setters, states, strict=True):
            setter(state)
        return result

    return kept


def _setter(generator: Any) -> Callable[[Any], object]:
    if isinstance(generator, np.random.Generator):
        return partial(setattr, generator.bit_generator, "state")
    return generator.setstate if isinstance(generator, random.Random) else generator.set_state
