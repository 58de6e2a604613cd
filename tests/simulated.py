"""Seeded logs with a known gap at each row."""

import numpy as np

import fairstream_eval as fs

DP = "demographic_parity"


def simulate(gaps, seed=0, share=0.4, base=0.45):
    """Group "a" is accepted more often than "b" by each row's gap."""
    rng = np.random.default_rng(seed)
    first = rng.random(len(gaps)) < share
    return {
        "y_true": rng.random(len(gaps)) < 0.5,
        "y_pred": rng.random(len(gaps)) < base + np.where(first, 0.5, -0.5) * gaps,
        "sensitive_features": np.where(first, "a", "b"),
    }


def card(log, metric=DP, segmentation="adaptive", **options):
    return fs.score(**log, metrics=[metric], segmentations=[segmentation], **options)


def cell(log, metric=DP, segmentation="adaptive", **options):
    return card(log, metric, segmentation, **options)[metric, segmentation]
