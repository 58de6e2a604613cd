"""Predictions that another program made on a scenario's streams, scored like a learner's runs."""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass, replace
from pathlib import Path

from fairstream_eval.errors import InputError, prefixed
from fairstream_eval.files import StrPath
from fairstream_eval.harness.results import Outcome, Run
from fairstream_eval.harness.settings import Settings
from fairstream_eval.harness.settings.scoring import import_metrics
from fairstream_eval.learners import Learner
from fairstream_eval.scenario import Scenario
from fairstream_eval.scores.verdict import judge
from fairstream_eval.traces.classes import encode_classes
from fairstream_eval.traces.columns import as_column

_NOTE = (
    "the predictions were recorded elsewhere, so they are judged on their log. A log can hide the"
    " bias of a learner that steers its answers"
)


@dataclass(frozen=True)
class Recorded:
    """Files of predictions on the streams that `fairstream generate` writes.

    It stands for a learner in `evaluate`. Each file has a line for each row of its stream: a
    prediction of 0 or 1, or the predicted and the true class as MOA writes them.

    Attributes:
        path: The files' path, in which `{scenario}` and `{seed}` stand for each name and seed.
        prediction: The column of predictions, if the files have a header.
        threshold: If the files hold scores, the least that is a positive prediction.

    Examples:
        >>> import fairstream_eval as fs
        >>> learners = {"FARF": fs.Recorded("farf/{scenario}-{seed}.out"), "FABBOO": "fabboo"}
    """

    path: StrPath
    _: KW_ONLY
    prediction: str | None = None
    threshold: float | None = None


def recorded_outcomes(
    recorded: Recorded, name: str, scenarios: Sequence[Scenario], settings: Settings
) -> list[Outcome]:
    """Read, score and judge the predictions on each scenario. No seeds are added for a verdict."""
    if len(scenarios) > 1 and "{scenario}" not in str(recorded.path):
        raise InputError(f"each scenario needs its own file. Put {{scenario}} in {recorded.path}.")
    return [_outcome(recorded, name, scenario, settings) for scenario in scenarios]


def _outcome(recorded: Recorded, name: str, scenario: Scenario, settings: Settings) -> Outcome:
    settings.check(scenario)
    seeds = settings.first_seeds
    if "{seed}" not in str(recorded.path):
        if len(seeds) > 1 and not scenario.same_stream_at_every_seed:
            raise InputError(f"each seed needs its own file. Put {{seed}} in {recorded.path}.")
        seeds = seeds[:1]
    # A log has no probes, so what needs them is left out or is taken from the log.
    metrics = settings.metrics and [m for m in import_metrics(settings.metrics) if m != "flip_rate"]
    named = ["adaptive" if s == "probed" else s for s in settings.scoring.segmentations or ()]
    of_log = replace(settings, metrics=metrics or None, segmentations=named or None)
    runs = tuple(_run(recorded, scenario, seed, of_log) for seed in seeds)
    outcome = Outcome.of(Learner(name, str(recorded.path), recorded), scenario, settings, runs)
    limits, independent = settings.limits_for(scenario), scenario.independent_seeds
    verdict = judge(outcome.cards, limits, independent=independent) if limits else None
    return replace(outcome, verdict=verdict, recorded=True)


def _run(recorded: Recorded, scenario: Scenario, seed: int, settings: Settings) -> Run:
    from fairstream_eval.tables.logs import read_predictions

    path = str(recorded.path).replace("{seed}", str(seed)).replace("{scenario}", scenario.name)
    if not Path(path).exists():
        raise InputError(f"{path} does not exist. Record that stream, or give other `seeds`.")
    stream = scenario.generate(seed)
    labels = as_column(f"the label of {scenario.name} at seed {seed}", stream.labels.view("int8"))
    scores = recorded.threshold is not None
    predictions = read_predictions(path, labels, column=recorded.prediction, scores=scores)
    with prefixed(f"{path}:"):
        log = encode_classes(labels, predictions, None, recorded.threshold)
    trace = replace(
        log,
        groups=stream.group_codes,
        group_names=stream.schema.groups,
        protected=stream.schema.protected,
        changepoints=tuple(stream.changepoints),
        warmup=settings.warmup,
        notes=(*scenario.notes, _NOTE),
        harmful=stream.schema.harmful,
        in_order=scenario.order != "file" or scenario.timed,
    )
    card = settings.score(trace, scenario, seed)
    return Run(seed, card.trace, card)
