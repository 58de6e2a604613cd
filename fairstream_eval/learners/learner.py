"""A recipe for fresh models, one per scenario and seed."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from typing import TYPE_CHECKING, Any, Protocol, TypeAlias

from fairstream_eval.errors import InputError
from fairstream_eval.learners.adapters import Adapter, DictAdapter, predicting_method
from fairstream_eval.learners.arguments import fill_arguments, placeholder_values
from fairstream_eval.learners.batches import PartialFitAdapter
from fairstream_eval.learners.copying import copy_model
from fairstream_eval.learners.group_names import check_group_names, texts_in, texts_in_code
from fairstream_eval.learners.inputs import Inputs, with_groups
from fairstream_eval.learners.numbers import NumberEncoder
from fairstream_eval.learners.parts import CODE, is_model, package_of, parts_of
from fairstream_eval.learners.recognition import needs_numbers
from fairstream_eval.learners.refit import BatchEstimator, Refit, RefitAdapter
from fairstream_eval.learners.seeding import seed_unseeded_parts, unseeded_parts
from fairstream_eval.learners.shared_state import reachable_from
from fairstream_eval.learners.shipping import PortablePickle, pack

if TYPE_CHECKING:
    from fairstream_eval.scenario import Schema

ENCODINGS = ("auto", "raw", "numbers")
DEFAULT_CHUNK_SIZE = 100


class StreamModel(Protocol):
    """A classifier in the style of river, which has `learn_one` too unless it is frozen."""

    @property
    def predict_one(self) -> object: ...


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
    hide_sensitive: bool = False

    def build(self, schema: Schema, seed: int, *, hide_sensitive: bool = False) -> Adapter:
        """A fresh model whose predict_one and learn_one take the scenario's raw rows.

        Args:
            schema: The scenario's columns and groups.
            seed: The seed for the model, and for any part of it that has none.
            hide_sensitive: Whether to hide the sensitive columns, even if this learner does not.
        """
        inputs = Inputs(schema, hide_sensitive or self.hide_sensitive)
        if schema.sensitive not in schema.columns and not inputs.hide_sensitive:
            given = self.target, self._arguments(inputs.raw_schema, seed)
            inputs = replace(inputs, add_group=schema.sensitive in texts_in(given))
        arguments = self._arguments(inputs.raw_schema, seed)
        model = self._make(arguments, seed)
        inputs = replace(inputs, encoder=self._encoder(model, inputs.raw_schema))
        adapter = self._adapt(model, inputs, seed)
        seen = _schema_as_seen(adapter)
        # Only a built model shows its style, so one that gets numbers may be built twice.
        if inputs.encoder and repr(renamed := self._arguments(seen, seed)) != repr(arguments):
            arguments, model = renamed, self._make(renamed, seed)
            adapter = self._adapt(model, inputs, seed)
        if inputs.encoder or seen.groups != schema.groups:
            in_code = texts_in_code(model) if inputs.encoder else set()
            texts = texts_in((model, arguments)) | in_code
            split = {*inputs.encoder.split_columns} if inputs.encoder else set()
            split &= {*schema.group_columns} if not adapter.group_parameter else set()
            check_group_names(self.name, texts, schema, seen, split)
        return adapter

    def __reduce__(self) -> tuple[Any, ...]:
        return _unpack, (pack(vars(self), self.folder),)

    def _arguments(self, schema: Schema, seed: int) -> dict[str, Any]:
        if is_instance(self.target):
            return {}
        return fill_arguments(self.target, self.params, placeholder_values(schema, seed))

    def _make(self, arguments: Mapping[str, Any], seed: int) -> Any:
        """A seeded model that neither the seeding nor learning shares with the user."""
        if is_instance(self.target):
            # Unlike clone(), which some learners break, a copy keeps what a model has learnt.
            model = copy_model(self.target)
        else:
            # What a partial has bound is the user's, and a model may write into it.
            make = copy_model(self.target) if isinstance(self.target, partial) else self.target
            model = make(**arguments)
            if unseeded_parts(model) or _holds_a_model_of(self.target, model):
                model = copy_model(model, share_uncopyable=True)
        if not is_instance(model):
            raise InputError(f"{self.name} gave {model!r}, which has no predict_one or predict.")
        seed_unseeded_parts(model, seed)
        return model

    def _encoder(self, model: object, schema: Schema) -> NumberEncoder | None:
        if self.encoding != "auto":
            return NumberEncoder(schema, keep_codes=True) if self.encoding == "numbers" else None
        encoder = NumberEncoder(schema)
        estimator = model.estimator if isinstance(model, Refit) else model
        in_array = predicting_method(estimator) == "predict"
        renamed = schema.columns if in_array else encoder.split_columns
        return encoder if needs_numbers(estimator, schema.nominal, renamed) else None

    def _adapt(self, model: object, inputs: Inputs, seed: int) -> Adapter:
        if isinstance(model, Refit):
            return RefitAdapter(model, inputs, seed)
        if predicting_method(model) == "predict":
            return PartialFitAdapter(model, inputs, self.chunk_size or DEFAULT_CHUNK_SIZE, seed)
        return DictAdapter(model, inputs)


LearnerSource: TypeAlias = (
    str | Learner | Refit | StreamModel | BatchEstimator | Callable[..., object]
)


def is_instance(target: object) -> bool:
    """Whether this is a model, as opposed to a class or a function that makes one."""
    is_built = isinstance(target, Refit) or predicting_method(target) is not None
    return is_built and not isinstance(target, type)


def _holds_a_model_of(factory: object, model: object) -> bool:
    """Whether the new model holds one that existed already, which learning would change."""
    existing = {
        id(part) for part in reachable_from([factory], package_of(factory)) if _can_learn(part)
    }
    return bool(existing) and any(id(part) in existing for part in parts_of(model))


def _can_learn(part: object) -> bool:
    """Any object of river's may, such as an optimiser or a drift detector."""
    return is_model(part) or (package_of(part) == "river" and not isinstance(part, CODE))


def _schema_as_seen(adapter: Adapter) -> Schema:
    """The columns, and where and how the model finds the group, once the row is encoded."""
    schema, encoder = adapter.inputs.raw_schema, adapter.inputs.encoder
    if not encoder:
        return schema
    names: dict[str, Any] = {"nominal": {}, "numeric": encoder.columns, "columns": encoder.columns}
    if schema.sensitive in encoder.columns:
        if adapter.in_batches:
            names["sensitive"] = 0
        if not adapter.group_parameter:  # a group that is passed apart keeps its name
            schema = with_groups(schema, tuple(encoder.group_numbers.values()))
            names["members"] = {group: (group,) for group in schema.groups}
    return replace(schema, **names)


def _unpack(pickled: PortablePickle) -> Learner:
    return Learner(**pickled.load())
