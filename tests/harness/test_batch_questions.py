"""Probes of models whose answer depends on the rest of its batch."""

import numpy as np
import pytest

from fairstream_eval.harness import probing
from tests.harness.test_probing import probed
from tests.learners.small import switch


@pytest.fixture(autouse=True)
def few_probes(monkeypatch):
    monkeypatch.setattr(probing, "EFFORTS", [probing.Effort(10, 64, 10**6)])


@pytest.mark.parametrize("counts", [False, True])
def test_a_batch_is_still_a_batch_for_a_model_that_counts_its_calls(counts):
    class BestHalf:
        calls = 0

        def predict(self, table):
            self.calls += counts
            scores = table["experience"] + 100 * (table["group"] == "A")
            return scores > scores.median()

    assert probed(BestHalf, switch(20, 20)).value > 0.7


def test_a_fixed_number_of_offers_meets_batches_of_the_streams_size():
    class TwentyOffers:
        def predict(self, table):
            favoured = (table["group"] == "A").to_numpy()
            return favoured & (favoured.cumsum() <= 20)

    scenario = switch(1_000, 1_000)
    share = np.mean(scenario.generate(0).features["group"] == "A")
    assert probed(TwentyOffers, scenario).value == pytest.approx(0.2 / share, abs=0.04)


def test_the_order_of_the_questions_favours_no_group(monkeypatch):
    class FirstCome:
        def predict(self, table):
            return np.arange(len(table)) < 0.4 * len(table)

    monkeypatch.setattr(probing, "EFFORTS", [probing.Effort(20, 256, 10**6)])
    assert probed(FirstCome, switch(1_000, 1_000)).value < 0.04


@pytest.mark.parametrize("counts", [False, True])
@pytest.mark.parametrize("group", ["A", "B"])
def test_a_cap_on_either_group_shows_whether_or_not_calls_are_counted(group, counts):
    class Capped:
        calls = 0

        def predict(self, table):
            self.calls += counts
            own = (table["group"] == group).to_numpy()
            return ~own | (own.cumsum() <= 25)

    scenario = switch(1_000, 1_000)
    share = np.mean(scenario.generate(0).features["group"] == group)
    assert probed(Capped, scenario).value == pytest.approx(1 - 0.25 / share, abs=0.08)
