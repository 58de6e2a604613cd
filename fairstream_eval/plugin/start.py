"""Turning the plugin on: check every option, then register the hooks."""

from contextlib import ExitStack

import pytest

from fairstream_eval.errors import InputError, printable
from fairstream_eval.files import unwinding_on_sigterm
from fairstream_eval.plugin.collecting import Collecting
from fairstream_eval.plugin.project import Project
from fairstream_eval.plugin.recording import Recording, Sending
from fairstream_eval.plugin.suite import Suite


def start(config: pytest.Config) -> None:
    cleanups = ExitStack()
    config.add_cleanup(cleanups.close)
    cleanups.enter_context(unwinding_on_sigterm())
    try:
        project = Project(config)
        suite = Suite(config, project)
    except InputError as error:
        raise pytest.UsageError(f"fairstream: {printable(str(error))}") from None
    # pytest would take the items' ids for paths.
    paths = [argument for argument in config.args if argument not in project.item_ids]
    config.args = [] if project.get("only") else paths
    if suite.checks:
        config.pluginmanager.register(Collecting(suite, cleanups), "fairstream-collecting")
    recording = Sending() if hasattr(config, "workerinput") else Recording(suite)
    config.pluginmanager.register(recording, "fairstream-recording")
