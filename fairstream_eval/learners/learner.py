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
from fairstream_eval.learners.failure import choked_on_text
from fairstream_eval.learners.isolation import importable, seed_unseeded_parts
from fairstream_eval.learners.numbers import NumberEncoder
from fairstream_eval.learners.shipping import Parcel, pack

if TYPE_CHECKING:
    from fairstream_eval.scenario import Schema

ENCODINGS = ("auto", "raw", "numbers")
DEFAULT_CHUNK_SIZE = 100
_TRIAL_ROWS = 20


@dataclass(frozen=True)
class Learner:
    """What `load_learner` gives. It pickles together with the user's code."""

    name: str
    source: str | None  # the short name or "module:attr" that loads it again
    target: Any = field(repr=False, hash=False)  # a class, a factory or an instance
    params: Mapping[str, Any] = field(default_factory=dict, hash=False)
    encoding: str = "auto"
    chunk_size: int | None = None
    folder: str | None = field(default=None, repr=False)  # where its own imports are found

    def build(self, schema: Schema, seed: int) -> Adapter:
        """A fresh model whose predict_one and learn_one take the scenario's raw rows.

        Under "auto", a model that is then thrown away shows whether it can take categories.
        """
        with importable(self.folder):
            numbers = self.encoding == "auto" and self._fails_on_text(schema, seed)
            return self.build_untried(schema, seed, numbers=numbers)

    def build_untried(
        self, schema: Schema, seed: int, *, numbers: bool = False, hide_sensitive: bool = False
    ) -> Adapter:
        """As `build`, for a caller that itself starts again with `numbers` if categories fail."""
        shown = schema
        if hide_sensitive:
            nominal = {k: names for k, names in schema.nominal.items() if k != schema.sensitive}
            shown = replace(schema, nominal=nominal)
        if is_instance(self.target):
            # Unlike clone(), which some learners break, a copy keeps what a model has learnt.
            return self._adapt(copy.deepcopy(self.target), shown, seed, numbers)
        known = _known_names(shown, seed)
        arguments = fill_arguments(self.target, self.params, known)
        adapter = self._adapt(self.target(**arguments), shown, seed, numbers)
        if adapter.diet.encoder:  # only a built model shows its style, so it may be built twice
            known |= _encoded_names(schema, adapter)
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

    def _fails_on_text(self, schema: Schema, seed: int) -> bool:
        try:
            model = self.build_untried(schema, seed)
            for row in range(_TRIAL_ROWS):
                x: dict[str, Any] = dict.fromkeys(schema.numeric, float(row))
                x |= {column: names[row % len(names)] for column, names in schema.nominal.items()}
                model.predict_one(x.copy())
                model.learn_one(x, row % 3 == 0)
        except Exception as error:  # any other fault will show again in the caller's own use
            return choked_on_text(error)
        return False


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


def _encoded_names(schema: Schema, adapter: Adapter) -> dict[str, Any]:
    """Where and how the model finds the group once NumberEncoder has written the row."""
    names: dict[str, Any] = {"nominal_attributes": []}
    if isinstance(adapter, ArrayAdapter) and not adapter.diet.hide_sensitive:
        names["sensitive"] = 0
    if not adapter.group_parameter:  # a group that is passed apart keeps its name
        names["groups"] = list(range(len(schema.groups)))
        if schema.protected is not None:
            names["protected"] = schema.groups.index(schema.protected)
    return names


def _unpack(parcel: Parcel) -> Learner:
    return Learner(**parcel.open())
