"""The names of joblib that it does not promise to keep. A test fails when one is gone."""

import sys
from typing import Any

DASK = "DaskDistributedBackend"  # by name, because importing the class imports Dask


def active_backend() -> tuple[Any, int | None]:
    """The backend that the user chose, or None for joblib's default, and their number of jobs."""
    if "joblib" not in sys.modules:  # then nobody has configured it
        return None, None
    from joblib.parallel import LokyBackend, get_active_backend

    backend, n_jobs = get_active_backend()
    return None if isinstance(backend, LokyBackend) else backend, n_jobs


def dask_executor(backend: Any) -> Any:
    return backend.client.get_executor(**backend.submit_kwargs, pure=False)


def interpreter_process() -> Any:
    """A kind of Process that, unlike the standard library's, does not run the user's script."""
    from joblib.externals.loky.backend.process import LokyProcess

    return LokyProcess
