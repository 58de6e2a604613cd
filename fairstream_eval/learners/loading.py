"""From whatever a user names as their learner to a fresh, seeded model for each run."""

import inspect
import re
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial
from types import CodeType, FunctionType
from typing import Any, Protocol, TypeAlias

from fairstream_eval.errors import InputError, listing, unknown, whole_number
from fairstream_eval.learners import parts
from fairstream_eval.learners.adapters import Adapter, BatchEstimator, Refit, adapt
from fairstream_eval.learners.copying import copy_model
from fairstream_eval.learners.inputs import Inputs, NumberEncoder, with_groups
from fairstream_eval.learners.randomness import RandomStates, generator_types, reseed
from fairstream_eval.learners.user_code import import_object, is_users_module, split_arguments
from fairstream_eval.scenario import Schema

ENCODINGS = ("auto", "raw", "numbers")


class StreamModel(Protocol):
    """A classifier in the style of river, which has `learn_one` too unless it is frozen."""

    @property
    def predict_one(self) -> object: ...


@dataclass(frozen=True)
class Learner:
    """A recipe for fresh models, as `load_learner` gives it.

    Attributes:
        name: What reports call the learner.
        source: The short name or "module:attr" that it was loaded by, if any.
        target: A class, a function that makes a model, or a model.
        params: Arguments for the class or function.
        encoding: "auto", "raw" or "numbers".
        chunk_size: How many rows each call of partial_fit is given. None stands for 100.
        folder: Where its own imports are found.
        hide_sensitive: Whether the sensitive columns are left out of its rows.
    """

    name: str
    source: str | None
    target: Any = field(repr=False, hash=False)
    params: Mapping[str, Any] = field(default_factory=dict, hash=False)
    encoding: str = "auto"
    chunk_size: int | None = None
    folder: str | None = field(default=None, repr=False)
    hide_sensitive: bool = False

    def build(self, schema: Schema, seed: int, *, hide_sensitive: bool = False) -> Adapter:
        """A fresh model, adapted to take the scenario's raw rows.

        Args:
            schema: The scenario's columns and groups.
            seed: The seed for the model, and for any part of it that has none.
            hide_sensitive: Whether to hide the sensitive columns, even if this learner does not.

        Returns:
            An adapter, whose `model` is the model itself.

        Raises:
            InputError: If the learner does not suit the scenario.
        """
        inputs = Inputs(schema, hide_sensitive or self.hide_sensitive)
        if schema.sensitive not in schema.columns and not inputs.hide_sensitive:
            given = self.target, self._arguments(inputs.raw_schema, seed)
            inputs = replace(inputs, add_group=schema.sensitive in texts_in(given))
        arguments = self._arguments(inputs.raw_schema, seed)
        model = self._make(inputs.raw_schema, seed)
        inputs = replace(inputs, encoder=self._encoder(model, inputs.raw_schema))
        adapter = adapt(model, inputs, self.chunk_size, seed)
        seen = _schema_as_seen(adapter)
        # Only a built model shows its style, so one that gets numbers may be built twice.
        if inputs.encoder and repr(renamed := self._arguments(seen, seed)) != repr(arguments):
            arguments, model = renamed, self._make(seen, seed)
            adapter = adapt(model, inputs, self.chunk_size, seed)
        if inputs.encoder or seen.groups != schema.groups:
            in_code = texts_in_code(model) if inputs.encoder else set()
            texts = texts_in((model, arguments)) | in_code
            split = {*inputs.encoder.split_columns} if inputs.encoder else set()
            split &= {*schema.group_columns} if not adapter.group_parameter else set()
            check_group_names(self.name, texts, schema, seen, split)
        return adapter

    def _arguments(self, schema: Schema, seed: int) -> dict[str, Any]:
        if is_instance(self.target):
            return {}
        known = {key: find(schema, seed) for key, find in _PLACEHOLDERS.items()}
        return fill_arguments(self.target, self.params, known)

    def _make(self, schema: Schema, seed: int) -> Any:
        """A seeded model that neither the seeding nor learning shares with the user."""
        if is_instance(self.target):
            # Unlike clone(), which some learners break, a copy keeps what a model has learnt.
            model = copy_model(self.target)
        else:
            states, model = RandomStates(), self._call(schema, seed)
            # A part that two builds have in common existed before, and so belongs to the user.
            written = _written_parts(model)
            if written.keys() - {id(model)} or not isinstance(self.target, type):
                states.restore()
                model = self._call(schema, seed)
                if written.keys() & _written_parts(model).keys():
                    model = copy_model(model)
        if not is_instance(model):
            raise InputError(f"{self.name} gave {model!r}, which has no predict_one or predict.")
        seed_unseeded_parts(model, seed)
        return model

    def _call(self, schema: Schema, seed: int) -> Any:
        # What a partial has bound is the user's, and a model may write into it.
        make = copy_model(self.target) if isinstance(self.target, partial) else self.target
        return make(**self._arguments(schema, seed))

    def _encoder(self, model: object, schema: Schema) -> NumberEncoder | None:
        if self.encoding != "auto":
            return NumberEncoder(schema, keep_codes=True) if self.encoding == "numbers" else None
        encoder = NumberEncoder(schema)
        estimator = model.estimator if isinstance(model, Refit) else model
        in_array = parts.predicting_method(estimator) == "predict"
        renamed = schema.columns if in_array else encoder.split_columns
        return encoder if parts.needs_numbers(estimator, schema.nominal, renamed) else None


LearnerSource: TypeAlias = (
    str | Learner | Refit | StreamModel | BatchEstimator | Callable[..., object]
)


def is_instance(target: object) -> bool:
    """Whether this is a model, as opposed to a class or a function that makes one."""
    is_built = isinstance(target, Refit) or parts.predicting_method(target) is not None
    return is_built and not isinstance(target, type)


def _written_parts(model: object) -> dict[int, object]:
    """The parts that seeding or learning writes into, by identity.

    Any object of river's may learn, such as an optimiser or a drift detector.
    """
    held = (part for part in parts.parts_of(model) if not isinstance(part, parts.CODE))
    learning = [part for part in held if parts.is_model(part) or parts.package_of(part) == "river"]
    return {id(part): part for part in (*learning, *unseeded_parts(model))}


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


BUILT_IN = {
    "hoeffding-tree": "river.tree:HoeffdingTreeClassifier",
    "adaptive-parity": "fairstream_eval.learners:AdaptiveParity",
    "fabboo": "fairstream_eval.learners:Fabboo",
    "reweighting": "fairstream_eval.learners:Reweighting",
    "massaging": "fairstream_eval.learners:Massaging",
}


def load_learner(
    source: LearnerSource,
    *,
    name: str | None = None,
    params: Mapping[str, object] | None = None,
    encoding: str = "auto",
    chunk_size: int | None = None,
    hide_sensitive: bool = False,
) -> Learner:
    """A checked recipe from which every run builds a fresh model.

    Args:
        source: A built-in learner's name, "module:attr", "file.py:attr", a class, a function that
            makes a model, or a model. Arguments can follow a name, as in "mymodel:Tree(depth=8)".
        name: What reports call the learner. The default is the name of its class or function.
        params: Arguments for the class or function. Placeholders such as "{sensitive}" are
            replaced by the scenario's values.
        encoding: "raw" gives the model the table's values, and "numbers" encodes and scales them.
            "auto" is "raw", except for unfitted models of river or scikit-learn that need numbers.
        chunk_size: How many rows each call of partial_fit is given. The default is 100.
        hide_sensitive: Whether to leave the sensitive columns out of this learner's rows.

    Returns:
        The recipe, which goes wherever a learner does.

    Raises:
        InputError: If the source is not a learner, or an argument does not fit it.

    Examples:
        >>> load_learner("fabboo(n_models=5)", name="small").params
        {'n_models': 5}
    """
    if hide_sensitive not in (True, False):
        raise InputError(f"hide_sensitive must be true or false, not {hide_sensitive!r}.")
    if encoding not in ENCODINGS:
        raise unknown("encoding", encoding, ENCODINGS)
    if chunk_size is not None:
        chunk_size = whole_number("chunk_size", chunk_size, 1)
    if name is not None and not (isinstance(name, str) and name.strip()):
        raise InputError(f"a learner's name must be some text, not {name!r}.")
    if params is not None and not isinstance(params, Mapping):
        raise InputError(f"params must map parameter names to values, not be {params!r}.")
    source, written = split_arguments(source) if isinstance(source, str) else (source, {})
    found = _find(source)
    learner = replace(
        found,
        name=name or found.name,
        params={**found.params, **written, **(params or {})},
        encoding=found.encoding if encoding == "auto" else encoding,
        chunk_size=chunk_size or found.chunk_size,
        hide_sensitive=hide_sensitive or found.hide_sensitive,
    )
    _check(learner)
    return learner


def _find(source: LearnerSource) -> Learner:
    if isinstance(source, Learner):
        return source
    if not isinstance(source, str):
        named = source.func if isinstance(source, partial) else source
        name = getattr(named, "__name__", type(named).__name__)
        return Learner(source.name if isinstance(source, Refit) else name, None, source)
    if source in BUILT_IN:
        return Learner(source, source, import_object(BUILT_IN[source])[0])
    if ":" not in source:
        raise InputError(
            f"{unknown('learner', source, BUILT_IN)} Name your own as module:Class"
            " or path/to/file.py:Class."
        )
    target, folder = import_object(source)
    if isinstance(target, Learner):
        return replace(target, source=source, folder=target.folder or folder)
    return Learner(source.rpartition(":")[2].strip(), source, target, folder=folder)


def _check(learner: Learner) -> None:
    target, name = learner.target, learner.name
    if is_instance(target):
        if learner.params:
            raise InputError(f"{name} is already built, so it takes no params. Name its class.")
    elif not callable(target):
        raise InputError(
            f"{target!r} is not a learner: it needs predict_one and learn_one, as in river,"
            " or predict and partial_fit, as in scikit-learn."
        )
    else:
        check_arguments(name, target, learner.params)
    # A class that forwards attributes shows its methods only once it is built.
    if isinstance(target, type) and not (
        parts.predicting_method(target) or hasattr(target, "__getattr__")
    ):
        raise InputError(f"{name} is not a learner: it has no predict_one or predict method.")


# What each placeholder stands for. It is None where the scenario has no such thing.
_PLACEHOLDERS: dict[str, Callable[[Schema, int], object]] = {
    "seed": lambda schema, seed: seed,
    "schema": lambda schema, seed: schema,
    "nominal_attributes": lambda schema, seed: list(schema.nominal),
    "sensitive": lambda schema, seed: schema.sensitive,
    "protected": lambda schema, seed: schema.protected,
    "groups": lambda schema, seed: list(schema.groups),
    "others": lambda schema, seed: _others(schema) or None,
    "other": lambda schema, seed: _others(schema)[0] if len(_others(schema)) == 1 else None,
}
_ALWAYS_FILLED = ("seed", "schema", "nominal_attributes")
# These names may mean something else to a learner, so a default other than None stands.
_FILLED_IF_UNSET = {"random_state": "seed", "sensitive": "sensitive", "protected": "protected"}
_PLACEHOLDER = re.compile(r"\{(\w+)\}")


def check_arguments(name: str, factory: Callable[..., Any], params: Mapping[str, Any]) -> None:
    """Refuse params that would fail on every scenario."""
    parameters = parts.named_parameters(factory)
    for key in params:
        if key not in parameters and "**" not in parameters:
            raise unknown(f"parameter of {name}:", key, parameters)
    given = fill_arguments(factory, params, dict.fromkeys(_PLACEHOLDERS, 0))
    if missing := [
        key for key, p in parameters.items() if parts.is_required(p) and key not in given
    ]:
        raise InputError(
            f"{name} is called to build each model, and needs a value for {listing(missing)}."
            f" Write {name}({missing[0]}=VALUE) after the module, or set load_learner's params."
            f" {listing(f'{{{key}}}' for key in _PLACEHOLDERS)} stand for the scenario's own."
        )


def _others(schema: Schema) -> list[Any]:
    return [] if schema.protected is None else [g for g in schema.groups if g != schema.protected]


def fill_arguments(
    factory: Callable[..., Any], params: Mapping[str, Any], known: Mapping[str, Any]
) -> dict[str, Any]:
    """The user's params with placeholders replaced, and what else the factory asks for by name."""
    bound = factory.keywords if isinstance(factory, partial) else {}
    arguments = {}
    for key, parameter in parts.named_parameters(factory).items():
        if key in _ALWAYS_FILLED and key not in bound:
            arguments[key] = known[key]
        elif key in _FILLED_IF_UNSET and (
            parts.is_required(parameter) or parameter.default is None
        ):
            arguments[key] = known[_FILLED_IF_UNSET[key]]
    # A value may be a model, which must not carry what it learns into the next run.
    return arguments | _substitute(copy_model({**bound, **params}), known)


def _substitute(value: Any, known: Mapping[str, Any]) -> Any:
    if type(value) in (list, tuple, set):
        return type(value)(_substitute(item, known) for item in value)
    if type(value) is dict:
        return {_substitute(key, known): _substitute(item, known) for key, item in value.items()}
    if not (isinstance(value, str) and (match := _PLACEHOLDER.fullmatch(value))):
        return value
    if match[1] not in known:
        raise unknown("placeholder", value, [f"{{{key}}}" for key in known])
    if known[match[1]] is None:
        raise InputError(
            f"the learner's params use {value}, which this scenario does not name. It needs a"
            " protected group, and for {other} exactly one group besides."
        )
    return known[match[1]]


def unseeded_parts(model: object) -> list[Any]:
    """The parts whose `seed` is None, as river's is by default, or scikit-learn's counterpart."""
    return [
        part
        for part in parts.parts_of(model)
        if not isinstance(part, parts.CODE)
        and getattr(part, "__dict__", {}).get(_seed_name(part), 0) is None
    ]


def seed_unseeded_parts(model: object, seed: int) -> None:
    """Give each unseeded part a seed of its own. No part may be one that the user holds."""
    for number, part in enumerate(unseeded_parts(model), seed):
        state = vars(part)
        state[_seed_name(part)] = number % 2**32
        # FeatureHasher and its like draw in their constructors, so a seed comes too late for them.
        if (
            parts.package_of(part) == "river"
            and hasattr(part, "transform_one")
            and _is_untrained(model)
        ):
            state.update(vars(part.clone()))
            continue
        for value in state.values():
            if isinstance(value, generator_types()):
                reseed(value, number % 2**32)


def _seed_name(part: object) -> str:
    return "random_state" if parts.package_of(part) == "sklearn" else "seed"


def _is_untrained(model: object) -> bool:
    """Whether it surely has learnt nothing that rests on what its transformers have drawn."""
    models = [
        part
        for part in parts.parts_of(model)
        if parts.is_model(part) and parts.package_of(part) == "river"
    ]
    return any(hasattr(part, "predict_one") for part in models) and not any(
        map(parts.has_learnt, models)
    )


def check_group_names(
    learner: str, texts: set[str], schema: Schema, seen: Schema, split_columns: set[str]
) -> None:
    """Refuse a learner whose texts name a group, or a value in one, that no row will hold."""
    texts = texts - {*schema.columns}
    for name, value in zip(schema.groups, seen.groups, strict=True):
        if name != value and {name, f"{schema.sensitive}={name}"} & texts:
            raise InputError(
                f"{learner} names the group {name!r}, which reaches it as the number {value!r}."
                ' Give it the group as an argument, "{protected}" or "{other}", which are'
                " translated, or use the value that it will see. If that text is no group,"
                " spell it differently."
            )
    for column in split_columns:
        if named := [value for value in schema.nominal.get(column, ()) if value in texts]:
            raise InputError(
                f"{learner} names {named[0]!r}, but encoding replaces the column {column!r} by"
                f" columns of 0 and 1. Use '{column}={named[0]}', or give it raw rows."
            )


def texts_in(given: object) -> set[str]:
    """The text in a model or its arguments, apart from the settings of libraries' estimators."""

    def inside(part: Any) -> list[Any]:
        if parts.package_of(part) in ("numpy", "pandas") and getattr(part, "ndim", 0) == 1:
            return [*part, *getattr(part, "index", ())]  # Their text may be no Python object.
        return (
            []
            if parts.package_of(part) in ("river", "sklearn", "fairlearn")
            else parts.contents(part)
        )

    return {part for part in parts.parts_of(given, inside) if isinstance(part, str)}


def texts_in_code(model: object) -> set[str]:
    """The text on the user's own classes, and that which their methods spell out or refer to."""
    known = [part for part in parts.parts_of(model) if isinstance(part, FunctionType)]
    for owner in type(model).__mro__:
        if parts.package_of(owner) == parts.package_of(model) or is_users_module(
            parts.module_of(owner)
        ):
            # What a constructor keeps of its defaults and constants is on the model.
            data = vars(owner).items() if not parts.is_from_library(owner) else ()
            known += [value for name, value in data if not name.startswith("__")]
    for part in known:  # It grows as nested functions and helpers are found.
        found: list[Any] = [*part.co_consts] if isinstance(part, CodeType) else []
        if isinstance(part, FunctionType) and is_users_module(parts.module_of(part)):
            found.append(part.__code__)
            with suppress(ValueError):  # a variable of its closure has no value
                named = inspect.getclosurevars(part)
                found += [*named.globals.values(), *named.nonlocals.values()]
        known += [one for one in found if all(one is not met for met in known)]
    return texts_in(known)
