"""What pytest loads in every run: options, a marker and a fixture. The rest loads on use."""

from typing import TYPE_CHECKING, Any

import pytest

from fairstream_eval.plugin.options import OPTIONS, Given, flag, key

if TYPE_CHECKING:
    from fairstream_eval.plugin.fixture import Evaluator


def pytest_addoption(parser: pytest.Parser) -> None:
    add = parser.getgroup("fairstream", "fairness of stream learners under drift").addoption
    for name, option in OPTIONS.items():
        if option.placeholder:
            action = "append" if option.repeatable else "store"
            add(flag(name), action=action, metavar=option.placeholder, help=option.help)
        else:
            add(flag(name), action="store_true", default=None, help=option.help)
        if option.opposite:
            add(
                flag(f"no_{name}"),
                dest=key(name),
                action="store_false",
                default=None,
                help=option.opposite,
            )
        kind = "linelist" if option.repeatable else "string" if option.placeholder else "bool"
        parser.addini(key(name), f"As {flag(name)}.", type=kind, default=None)  # type: ignore[arg-type]


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line(
        "markers",
        "fairstream(*scenarios, **options): run the test once for each scenario, with these limits"
        " and options as the defaults of its `fairstream` fixture.",
    )
    if not config.getoption("help") and Given.of(config).turns_plugin_on:
        from fairstream_eval.plugin.session import start

        start(config)


@pytest.hookimpl(optionalhook=True)
def pytest_configure_node(node: Any) -> None:
    """An xdist worker in another folder would not find the configuration by itself."""
    node.workerinput["fairstream"] = Given.of(node.config)._asdict()


def pytest_generate_tests(metafunc: pytest.Metafunc) -> None:
    if "fairstream" in metafunc.fixturenames:
        from fairstream_eval.plugin.fixture import parametrize

        parametrize(metafunc)


@pytest.fixture
def fairstream(request: pytest.FixtureRequest) -> "Evaluator":
    """`evaluate` and `assert_fair`, with the project's settings and the marker's as defaults."""
    from fairstream_eval.plugin.fixture import Evaluator

    return Evaluator(request)
