"""Seeding the parts of a model that were built without a seed."""

from typing import Any

from fairstream_eval.learners.parts import CODE, is_model, package_of, parts_of
from fairstream_eval.learners.randomness import is_generator, reseed
from fairstream_eval.learners.recognition import has_learnt


def unseeded_parts(model: object) -> list[Any]:
    """The parts whose `seed` is None, as river's is by default, or scikit-learn's counterpart."""
    return [
        part
        for part in parts_of(model)
        if not isinstance(part, CODE)
        and getattr(part, "__dict__", {}).get(_seed_name(part), 0) is None
    ]


def seed_unseeded_parts(model: object, seed: int) -> None:
    """Give each unseeded part a seed of its own. No part may be one that the user holds."""
    for number, part in enumerate(unseeded_parts(model), seed):
        state = vars(part)
        state[_seed_name(part)] = number % 2**32
        # FeatureHasher and its like draw in their constructors, so a seed comes too late for them.
        if package_of(part) == "river" and hasattr(part, "transform_one") and _is_untrained(model):
            state.update(vars(part.clone()))
            continue
        for value in state.values():
            if is_generator(value):
                reseed(value, number % 2**32)


def _seed_name(part: object) -> str:
    return "random_state" if package_of(part) == "sklearn" else "seed"


def _is_untrained(model: object) -> bool:
    """Whether it surely has learnt nothing that rests on what its transformers have drawn."""
    models = [part for part in parts_of(model) if is_model(part) and package_of(part) == "river"]
    return any(hasattr(part, "predict_one") for part in models) and not any(map(has_learnt, models))
