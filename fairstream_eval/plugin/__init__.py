"""What pytest loads in every run: options, a marker and a fixture. The rest loads on use."""

from typing import Any

import pytest

# Name: type, placeholder and help. Each is both --fairstream-NAME and the key fairstream_NAME.
_SETTINGS: dict[str, tuple[Any, str, str]] = {
    "": ("bool", "", "Check learners for fairness under drift, beside the project's own tests."),
    "only": ("bool", "", "The same, without collecting the project's own tests."),
    "learner": ("linelist", "[NAME=]SOURCE[(KEY=VALUE,...)]", "module:Class or a built-in name."),
    "scenario": ("linelist", "NAME|SUITE|PATH", "Streams to run on (default: the default suite)."),
    "seeds": ("int", "N", "Seeds for each learner and scenario (default: 3)."),
    "max_seeds": ("int", "N", "Add seeds up to N while inconclusive (default: 4 times the seeds)."),
    "limit": ("linelist", "[SCENARIO::]METRIC=VALUE", "A limit, or balanced_accuracy's floor."),
    "inconclusive": ("string", "fail|skip", "What an inconclusive verdict does (default: fail)."),
    "xfail": ("linelist", "LEARNER[::SCENARIO]=REASON", "Expect a verdict not to pass."),
    "report": ("linelist", "PATH", "Write a .html, .json, .csv, .md or .tex report."),
    "baseline": ("string", "PATH", "Compare the scores with those recorded in this file."),
    "update": ("bool", "", "Record the baseline instead of comparing with it."),
    "baseline_mode": ("string", "worse|exact", "Fail on worse scores (default) or any change."),
    "baseline_tolerance": ("float", "X", "How much worse a score may get (default: 0.01)."),
    "metric": ("linelist", "[NAME=]SOURCE[(KEY=VALUE,...)]", "Check your own metric's laws."),
    "jobs": ("int", "N", "Worker processes, or -1 for all cores (default: as the work repays)."),
    "encoding": ("linelist", "[LEARNER=]auto|raw|numbers", "How features reach a learner."),
    "chunk_size": ("linelist", "[LEARNER=]N", "Rows for each partial_fit (default: 100)."),
    "label_delay": ("int", "ROWS", "Rows that are predicted before a row's label arrives."),
    "warmup": ("int", "ROWS", "Leading rows that are learnt but not scored."),
    "hide_sensitive": ("bool", "", "Keep the sensitive column from the learner."),
    "time_limit": ("float", "SECONDS", "For any one row or chunk (default: 120; 0 for none)."),
    "probe": ("bool", "", "Also measure `probed`, by questioning frozen copies on fresh rows."),
    "window": ("int", "ROWS", "The length of the windows (default: 1000)."),
    "overlap": ("float", "ROWS|SHARE", "The overlap of the windows (default: 0)."),
    "watch": ("linelist", "COLUMN", "A column for `detected` (default: group and label)."),
}
_KEYS = {f"fairstream_{name}".rstrip("_"): setting for name, setting in _SETTINGS.items()}
_PARSERS = {"int": int, "float": float, "string": str}


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("fairstream", "fairness of stream learners under drift")
    for key, (kind, placeholder, purpose) in _KEYS.items():
        flag = "--" + key.replace("_", "-")
        if kind == "bool":
            group.addoption(flag, action="store_true", default=None, help=purpose)
        elif kind == "linelist":
            group.addoption(flag, action="append", metavar=placeholder, help=purpose)
        else:
            group.addoption(flag, type=_PARSERS[kind], metavar=placeholder, help=purpose)
        parser.addini(key, f"As {flag}.", type=kind, default=None)


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line(
        "markers",
        "fairstream(*scenarios, **options): run the test once for each scenario, with these limits"
        " and options as the defaults of its `fairstream` fixture.",
    )
    if not config.getoption("help") and _is_asked_for(config):
        from fairstream_eval.plugin.start import start

        start(config, _KEYS)


def pytest_generate_tests(metafunc: pytest.Metafunc) -> None:
    if "fairstream" in metafunc.fixturenames:
        from fairstream_eval.plugin.fixture import parametrize

        parametrize(metafunc)


@pytest.fixture
def fairstream(request: pytest.FixtureRequest) -> Any:
    """`evaluate` and `assert_fair`, with the project's settings and the marker's as defaults."""
    from fairstream_eval.plugin.fixture import Evaluator

    return Evaluator(request, _KEYS)


def _is_asked_for(config: pytest.Config) -> bool:
    try:
        configured = config.getini("fairstream") or config.getini("fairstream_only")
    except (TypeError, ValueError, pytest.UsageError):
        raise pytest.UsageError(
            "the keys fairstream and fairstream_only take true or false. The other settings are"
            " flat keys beside them, such as fairstream_seeds, and not a table."
        ) from None
    return (
        bool(configured)
        or any(config.getoption(key) is not None for key in _KEYS)
        or any(argument.startswith("fairstream::") for argument in config.args)
    )
