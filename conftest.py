"""Settings shared by all of the project's own tests."""

import gc
import os

from hypothesis import settings

pytest_plugins = ["pytester"]

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=50)
settings.load_profile("seeded")

# The tests' arrays are small, and idle threads would spin on the cores of the other workers.
for name in ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS"):
    os.environ.setdefault(name, "1")


def pytest_collection_finish():
    gc.freeze()  # or every full collection would walk through all the items and libraries
