"""A recipe for fresh models, one per scenario and seed."""

from __future__ import annotations

import copy
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any

from fairstream_eval.errors import InputError
from fairstream_eval.learners.adapters import (
    Adapter,
    ArrayAdapter,
    DictAdapter,
    Diet,
    predicting_method,
)
from fairstream_eval.learners.arguments import fill_arguments
from fairstream_eval.learners.isolation import seed_unseeded_parts
from fairstream_eval.learners.numbers import NumberEncoder
from fairstream_eval.learners.shipping import Parcel, pack

if TYPE_CHECKING:
    from fairstream_eval.scenario import Schema

ENCODINGS = ("auto", "raw", "numbers")
DEFAULT_CHUNK_SIZE = 100


@dataclass(frozen=True)
class Learner:
    """What `load_learner` gives. It pickles together with the user's code."""

    name: str
    source: str | None  # the short name or "module:attr" that it was loaded by
    target: Any = field(repr=False, hash=False)  # a class, a factory or an instance
    params: Mapping[str, Any] = field(default_factory=dict, hash=False)
    encoding: str = "auto"
    chunk_size: int | None = None
    folder: str | None = field(default=None, repr=False)  # where its own imports are found

    def build(
        self, schema: Schema, seed: int, *, numbers: bool = False, hide_sensitive: bool = False
    ) -> Adapter:
        """A fresh model whose predict_one and learn_one take the scenario's raw rows.

        Under "auto", the caller starts again with `numbers` if the model fails on categories.
        """
        shown = schema
        if hide_sensitive:
            nominal = {k: names for k, names in schema.nominal.items() if k != schema.sensitive}
            shown = replace(schema, nominal=nominal)
        if is_instance(self.target):
            # Unlike clone(), which some learners break, a copy keeps what a model has learnt.
            return self._adapt(copy.deepcopy(self.target), shown, seed, numbers)
        arguments = fill_arguments(self.target, self.params, _known_names(shown, seed))
        adapter = self._adapt(self.target(**arguments), shown, seed, numbers)
        if adapter.diet.encoder:  # only a built model shows its style, so it may be built twice
            known = _known_names(_as_encoded(shown, adapter.diet.encoder, adapter), seed)
            renamed = fill_arguments(self.target, self.params, known)
            if repr(renamed) != repr(arguments):
                return self._adapt(self.target(**renamed), shown, seed, numbers)
        return adapter

    def __reduce__(self) -> tuple[Any, ...]:
        return _unpack, (pack(vars(self), self.folder),)

    def _adapt(self, model: Any, shown: Schema, seed: int, numbers: bool) -> Adapter:
        method = predicting_method(model)
        if method is None:
            raise InputError(f"{self.name} gave {model!r}, which has no predict_one or predict.")
        seed_unseeded_parts(model, seed)
        if self.encoding == "auto" and method == "predict":
            # A model that was fitted on a DataFrame expects those columns again.
            numbers = numbers or not hasattr(model, "feature_names_in_")
        encoder = None
        if numbers or self.encoding == "numbers":
            encoder = NumberEncoder(shown.nominal, shown.numeric, shown.sensitive, shown.groups)
        diet = Diet((*shown.nominal, *shown.numeric), shown.sensitive, encoder)
        if method == "predict":
            return ArrayAdapter(model, diet, self.chunk_size or DEFAULT_CHUNK_SIZE)
        return DictAdapter(model, diet)


def is_instance(target: object) -> bool:
    """Whether this is a model, as opposed to a class or a function that makes one."""
    return not isinstance(target, type) and predicting_method(target) is not None


def _known_names(schema: Schema, seed: int) -> dict[str, Any]:
    return {
        "seed": seed,
        "schema": schema,
        "nominal_attributes": list(schema.nominal),
        "sensitive": schema.sensitive,
        "protected": schema.protected,
        "groups": list(schema.groups),
    }


def _as_encoded(schema: Schema, encoder: NumberEncoder, adapter: Adapter) -> Schema:
    """The columns, and where and how the model finds the group, once the row is encoded."""
    names: dict[str, Any] = {"nominal": {}, "numeric": encoder.columns}
    if isinstance(adapter, ArrayAdapter) and not adapter.diet.hide_sensitive:
        names["sensitive"] = 0
    if not adapter.group_parameter:  # a group that is passed apart keeps its name
        names["groups"] = tuple(range(len(schema.groups)))
        if schema.protected is not None:
            names["protected"] = schema.groups.index(schema.protected)
    return replace(schema, **names)


def _unpack(parcel: Parcel) -> Learner:
    return Learner(**parcel.open())
