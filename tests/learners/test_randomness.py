import random
import sys
from types import SimpleNamespace

import numpy as np
import pytest

import fairstream_eval as fs
from fairstream_eval.harness import RunOptions, run_learner
from tests.learners.small import switch


class Generator:
    """As much of torch.Generator as a run uses, since PyTorch is too large for the tests."""

    def __init__(self):
        self.state = 67_280_421_310_721

    def manual_seed(self, seed):
        self.state = seed

    def get_state(self):
        return self.state

    set_state = manual_seed

    def draw(self):
        self.state = random.Random(self.state).getrandbits(64)
        return self.state / 2**64


@pytest.fixture
def torch(monkeypatch):
    no_gpu = SimpleNamespace(default_generators=())
    module = SimpleNamespace(Generator=Generator, default_generator=Generator(), cuda=no_gpu)
    monkeypatch.setitem(sys.modules, "torch", module)
    return module


class Lottery:
    """It accepts 80% of group A and 20% of the others."""

    def __init__(self, own):
        self.generator = Generator() if own else None

    def predict_one(self, x):
        generator = self.generator or sys.modules["torch"].default_generator
        return generator.draw() < (0.8 if x["group"] == "A" else 0.2)


@pytest.mark.parametrize("own", [False, True], ids=["global", "own"])
def test_probes_leave_the_draws_of_pytorch_as_they_were(torch, own):
    before, learner = torch.default_generator.state, fs.load_learner(Lottery(own))
    probed, plain = (
        run_learner(learner, switch(100, 100), 0, RunOptions(probe=probe))
        for probe in (None, False)
    )
    assert np.array_equal(probed.predictions, plain.predictions)
    assert torch.default_generator.state == before
    assert not probed.probes.stateful
    assert fs.score_trace(probed)["demographic_parity", "probed"].value == pytest.approx(0.6, 0.05)
