"""Whether a run on a fixed table would be the same at any other seed."""

import pickle
from collections.abc import Callable

from fairstream_eval.learners.adapters import Adapter
from fairstream_eval.learners.copying import ModelPickler, NotCopyable
from fairstream_eval.learners.parts import package_of
from fairstream_eval.learners.randomness import global_generators, state_of
from fairstream_eval.learners.shared_state import SharedState
from fairstream_eval.learners.snapshot import Sharing, Snapshot

SAME_AT_EVERY_SEED = "the learner drew no random numbers, so one run stands for every seed"


def global_draws() -> object:
    """A value that changes whenever a global random generator is used."""
    return pickle.dumps([state_of(generator) for generator in global_generators()])


def is_deterministic(trained: Adapter, build: Callable[[int], Adapter]) -> bool:
    """Whether a model has no random generator, and is built the same at two seeds."""
    try:
        # A river tree that draws has its generator from the start, so the two builds show it.
        snapshot = Snapshot(trained.for_answering(), Sharing(trees=True, uncopyable=False))
        shared = SharedState(snapshot.code, package_of(trained.model), learning=True)
        if snapshot.generators or shared.generators or shared.names_entropy:
            return False
        return ModelPickler(build(0).model).pickled == ModelPickler(build(1).model).pickled
    except NotCopyable:
        return False
