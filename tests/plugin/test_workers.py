import os
import signal
import subprocess
import sys
import time

import psutil
import pytest

from tests.plugin.models import logged_runs

TWO = "+scenario=stationary +scenario=group-switch +seeds=2 +metrics=demographic_parity"
TWO += " +segmentations=full,probed"


def test_xdist_and_workers_run_each_seed_once_and_give_the_serial_result(run, project):
    options = f"+only +learner=mymodel:Logged +learner=mymodel:Biased {TWO} -k 'not checks'"
    files = {}
    for name, how in {"serial": "+jobs=1", "jobs": "+jobs=2", "xdist": "+jobs=2 -n2"}.items():
        writing = f"+baseline={name}.json +update +report={name}.html --junitxml={name}.xml"
        result = run(f"{options} {how} {writing}")
        result.assert_outcomes(passed=7, failed=1)
        result.stdout.fnmatch_lines(["group-switch * UNFAIR"])
        seeds, processes = zip(*logged_runs(), strict=True)
        assert sorted(seeds) == [0, 0, 1, 1]
        assert (set(processes) == {os.getpid()}) == (name == "serial")
        os.remove("runs.log")
        files[name] = [(project.path / f"{name}.{kind}").read_text() for kind in ("json", "html")]
        assert (project.path / f"{name}.xml").stat().st_size < 5_000
    assert files["serial"] == files["jobs"] == files["xdist"]
    run(f"{options} +baseline=serial.json -n1 -k baseline").assert_outcomes(passed=4)


@pytest.mark.parametrize("how", ["", "-n2"])
def test_a_dead_worker_fails_its_own_items_only(run, how):
    result = run(
        "+only +learner=mymodel:Killer +learner=mymodel:Fair +scenario=stationary +seeds=1"
        f" -k 'verdict or same_seed or late_group' {how}"
    )
    result.assert_outcomes(failed=3, passed=3)
    result.stdout.fnmatch_lines(["*Killer crashed on stationary*its process died*"])


CONFIGURING = """
import warnings, sklearn
from mymodel import Fair

sklearn.set_config(working_memory=7)

class Model(Fair):
    def __init__(self):
        assert sklearn.get_config()["working_memory"] == 7
        warnings.warn("configured", FutureWarning)
"""


@pytest.mark.parametrize("how", ["", "+jobs=1"])
def test_a_modules_configuration_and_the_warning_filters_reach_the_run(run, project, how):
    import sklearn

    project.makepyfile(configuring=CONFIGURING)
    options = f"+only +learner=configuring:Model +scenario=stationary +seeds=1 -k verdict {how}"
    with sklearn.config_context():
        result = run(f"{options} -W error::FutureWarning")
    result.assert_outcomes(failed=1)
    result.stdout.fnmatch_lines(["FutureWarning: configured"])


def test_with_a_warm_cache_neither_verdicts_nor_laws_run_again(run):
    options = "+only +learner=mymodel:LoggedLate +scenario=stationary +seeds=1 +cache=runs"
    run(f"{options} -k 'verdict or same_seed'").assert_outcomes(passed=2)
    os.remove("runs.log")
    run(f"{options} -k 'verdict or same_seed'").assert_outcomes(passed=2)
    assert logged_runs() == []


@pytest.mark.skipif(sys.platform == "win32", reason="it signals a process group")
@pytest.mark.parametrize(
    ("sent", "status"), [(signal.SIGINT, pytest.ExitCode.INTERRUPTED), (signal.SIGTERM, -15)]
)
def test_a_signal_leaves_no_worker_and_no_file(project, sent, status):
    temporary = project.mkdir("temporary")
    options = ["learner=mymodel:Sleeper", "scenario=stationary", "jobs=2", "report=r.json"]
    process = subprocess.Popen(
        [sys.executable, "-m", "pytest", *(f"--fairstream-{option}" for option in options)],
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        env=os.environ | {"TMPDIR": str(temporary)},
        start_new_session=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    )
    try:
        while len(logged_runs()) < 2 and process.poll() is None:
            time.sleep(0.05)
        os.killpg(process.pid, sent)
        output, _ = process.communicate(timeout=30)  # the learner would sleep for a minute a row
    finally:
        process.kill()
    assert process.returncode == status
    assert not list(temporary.iterdir())
    assert b"Traceback" not in output
    assert not any(psutil.pid_exists(pid) for _, pid in logged_runs())
    assert not list(project.path.glob("*r.json"))
