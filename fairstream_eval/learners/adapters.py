"""One interface, predict_one and learn_one on raw rows, for learners of every style."""

import math
from collections.abc import Callable, Mapping
from difflib import get_close_matches
from inspect import getmembers_static
from typing import Any, Self

from fairstream_eval.errors import InputError, listing
from fairstream_eval.learners.arguments import is_required, named_parameters
from fairstream_eval.learners.failure import is_about_text
from fairstream_eval.learners.inputs import Inputs, Row
from fairstream_eval.learners.parts import is_from_library

_GROUP_PARAMETERS = ("sensitive_features", "sensitive_feature", "sensitive", "group")
_LABEL_PARAMETERS = ("y", "Y", "y_true", "label", "labels", "target")
_LEARNING_METHODS = {"predict_one": "learn_one", "predict": "partial_fit"}
NUMBERS = (
    'if it takes only numbers, set encoding="numbers" in load_learner, or'
    " --fairstream-encoding=numbers"
)


def predicting_method(model: object) -> str | None:
    """The method that shows a model's style: predict_one for dicts, predict for tables."""
    offered = [name for name in _LEARNING_METHODS if hasattr(model, name)]
    learning = [name for name in offered if hasattr(model, _LEARNING_METHODS[name])]
    return next(iter(learning or offered), None)


class Adapter:
    """A model, and how it is fed."""

    in_batches = False
    chunk_size = 1
    rows_before_first_fit = 0

    def __init__(
        self,
        model: Any,
        inputs: Inputs,
        predicts: Callable[..., Any],
        learns: Callable[..., Any] | None,
    ) -> None:
        self.model = model
        self.inputs = inputs
        self.frozen = learns is None
        if self.frozen and not is_from_library(model):
            _refuse_other_learning(model, _LEARNING_METHODS[predicting_method(model) or ""])
        self._predict_group = group_parameter(predicts, n_usual=1)
        self._learn_group = group_parameter(learns, n_usual=2) if learns else None
        self._group_before_label = learns and _comes_second(learns, self._learn_group)

    @property
    def group_parameter(self) -> str | None:
        """The parameter under which the model takes the group apart from the features."""
        return self._learn_group or self._predict_group

    def predict_one(self, x: Row) -> Any:
        raise NotImplementedError

    def learn_one(self, x: Row, y: bool) -> None:
        raise NotImplementedError

    def for_answering(self) -> Self:
        """This adapter without the rows that it keeps for learning, which are slow to copy."""
        return self

    def notes(self) -> list[str]:
        """How the model is fed, for the report, unless that is on raw rows and one by one."""
        encoder, schema = self.inputs.encoder, self.inputs.scenario_schema
        form = "encoded and scaled numbers" if encoder else "raw values"
        notes = []
        if encoder or self.in_batches:
            notes.append(f"the learner was given {form}, {self._pace()}")
        if self.inputs.hide_sensitive:
            hidden = listing(schema.group_columns)
            notes.append(f"the sensitive column {hidden} was hidden from the rows")
        elif encoder and schema.sensitive in encoder.columns and not self.group_parameter:
            numbers = (f"{number:g} for {group}" for group, number in encoder.group_numbers.items())
            notes[0] += f" ({schema.sensitive!r} as {', '.join(numbers)})"
        if self.group_parameter:
            notes.append(f"the group was passed apart, as {self.group_parameter}=")
        if self.frozen:
            notes.append("the model has no learn_one or partial_fit, so it did not learn")
        return notes

    def remedy(self, error: BaseException) -> list[str]:
        """What the user might set to avoid this crash, as lines for its report."""
        schema = self.inputs.scenario_schema
        if self.inputs.hide_sensitive and isinstance(error, KeyError):
            for column in (schema.sensitive, *schema.group_columns):
                if column in error.args:
                    return [f"it needs {column!r}, so it cannot run with hide_sensitive"]
        if not self.inputs.encoder and is_about_text(error):
            return [NUMBERS]
        return []

    def _pace(self) -> str:
        return "row by row"

    def _learn(self, method: Callable[..., Any], x: Any, y: Any, group: Row, **more: Any) -> None:
        if self._group_before_label:
            method(x, *group.values(), y, **more)
        else:
            method(x, y, **group, **more)


class DictAdapter(Adapter):
    """For river's predict_one(x) and learn_one(x, y)."""

    def __init__(self, model: Any, inputs: Inputs) -> None:
        super().__init__(model, inputs, model.predict_one, getattr(model, "learn_one", None))
        method = getattr(model, "predict_proba_one", None)
        # Every river classifier inherits one that only raises an error.
        inherited = getattr(method, "__module__", None) == "river.base.classifier"
        self._has_probabilities = method is not None and not inherited
        self._probability_group = group_parameter(method, n_usual=1) if method else None

    def predict_one(self, x: Row) -> Any:
        group = self._apart(self._predict_group, x)
        return self.model.predict_one(self.inputs.show(x), **group)

    def probability_one(self, x: Row) -> float:
        """The probability of the positive class, or NaN if the model gives none."""
        if not self._has_probabilities:
            return math.nan
        group = self._apart(self._probability_group, x)
        by_label = self.model.predict_proba_one(self.inputs.show(x), **group)
        if not isinstance(by_label, Mapping | None):
            raise InputError(
                "predict_proba_one must give a dict such as {False: 0.3, True: 0.7}, not"
                f" {by_label!r:.200}."
            )
        return float(by_label.get(True, 0.0)) if by_label else math.nan

    def learn_one(self, x: Row, y: bool) -> None:
        if self.inputs.encoder:
            self.inputs.encoder.update(x)
        if not self.frozen:
            group = self._apart(self._learn_group, x)
            self._learn(self.model.learn_one, self.inputs.show(x), y, group)

    def shortest_calls(self) -> tuple[Callable[[Row], Any], Callable[[Row, bool], None]]:
        """predict_one and learn_one: the model's own, where there is nothing to adapt."""
        adapts = self.inputs.changes_rows or self.frozen or self.group_parameter
        owner = self if adapts else self.model
        return owner.predict_one, owner.learn_one

    def _apart(self, parameter: str | None, x: Row) -> Row:
        return {parameter: self.inputs.group(x)} if parameter else {}


def group_parameter(method: Callable[..., Any], n_usual: int) -> str | None:
    """The parameter, beside the features and the label, that takes the group."""
    parameters = list(named_parameters(method).values())
    named = [p.name for p in parameters if p.name in _GROUP_PARAMETERS]
    if any(p.name in _LABEL_PARAMETERS for p in parameters[2:3]):  # as in learn_one(x, a, y)
        parameters[1:3] = parameters[2], parameters[1]
    required = [p.name for p in parameters[n_usual:] if is_required(p) and p.name != "classes"]
    return next(iter(named or required), None)


def _refuse_other_learning(model: object, expected: str) -> None:
    """A model that was meant to learn would be judged untrained, and might pass."""
    methods = [name for name, _ in getmembers_static(type(model), callable) if name[0] != "_"]
    others = [name for name in ("learn_one", "partial_fit", "fit_one") if name in methods]
    if found := others or get_close_matches(expected, methods, cutoff=0.8):
        raise InputError(
            f"it has {found[0]} and no {expected}, so it would never learn. A learner has"
            " predict_one and learn_one, or predict and partial_fit."
        )


def _comes_second(method: Callable[..., Any], name: str | None) -> bool:
    """Whether this parameter stands between the features and the label."""
    parameters = named_parameters(method).values()
    in_order = [p.name for p in parameters if p.kind is p.POSITIONAL_OR_KEYWORD]
    return len(in_order) > 2 and in_order[1] == name
