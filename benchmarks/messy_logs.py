"""Simulated logs that break an assumption of a plain score, each with a known gap.

A kind takes a generator, a number of rows and the true gap, and gives the keywords of `fs.score`.
Everything else about it, such as shares, periods and lengths, is drawn at random.
"""

from collections import deque

import numpy as np


def decide(rng, groups, rates, **more):
    predictions = rng.random(len(groups)) < rates
    labels = predictions ^ (rng.random(len(groups)) < 0.2)
    return {"y_true": labels, "y_pred": predictions * 1.0, "sensitive_features": groups, **more}


def reordered(log, rows):
    return {name: column[rows] for name, column in log.items()}


def steady(rng, n_rows, gap):
    groups = (rng.random(n_rows) < rng.uniform(0.2, 0.5)) * 1
    return decide(rng, groups, rng.uniform(0.3, 0.6) + gap * (groups - 0.5))


def _cycle(rng, n_rows, gap, direction, periods=(50, 2_000)):
    period = np.exp(rng.uniform(*np.log(periods)))
    wave = np.sign(np.sin(2 * np.pi * (np.arange(n_rows) / period + rng.random())))
    groups = (rng.random(n_rows) < rng.uniform(0.4, 0.6) + rng.uniform(0.05, 0.3) * wave) * 1
    rates = 0.45 + direction * rng.uniform(0.05, 0.2) * wave + gap * (groups - 0.5)
    return decide(rng, groups, rates, time=np.arange(n_rows), within=wave)


def cycle_that_hides_a_gap(rng, n_rows, gap):
    """The gap holds at each hour. The cycle lowers the pooled gap, or turns it round."""
    log = _cycle(rng, n_rows, gap, -1)
    del log["within"]
    return log


def cycle_named_by_within(rng, n_rows, gap):
    return _cycle(rng, n_rows, gap, rng.choice([-1, 1]))


def _repeated(log, counts, n_rows):
    return reordered(log, np.repeat(np.arange(len(counts)), counts)[:n_rows])


def consecutive_repeats(rng, n_rows, gap):
    counts = rng.geometric(1 / rng.uniform(1.2, 4), n_rows)
    return _repeated(steady(rng, n_rows, gap), counts, n_rows)


def long_repeats(rng, n_rows, gap):
    return _repeated(steady(rng, n_rows, gap), np.full(n_rows, rng.integers(4, 30)), n_rows)


def repeats_that_partly_agree(rng, n_rows, gap):
    log = consecutive_repeats(rng, n_rows, gap)
    groups = log["sensitive_features"]
    fresh = rng.random(n_rows) < 0.45 + gap * (groups - 0.5)
    log["y_pred"] = np.where(rng.random(n_rows) < rng.uniform(0.1, 0.5), fresh, log["y_pred"])
    return log


def repeats_in_a_cycle(rng, n_rows, gap):
    log = _cycle(rng, n_rows, gap, rng.choice([-1, 1]))
    log = _repeated(log, rng.geometric(1 / rng.uniform(1.2, 3), n_rows), n_rows)
    return log | {"time": np.arange(n_rows)}


def scattered_repeats_with_ids(rng, n_rows, gap):
    people = round(n_rows / rng.uniform(1.5, 6))
    ids = rng.integers(people, size=n_rows)
    return reordered(steady(rng, people, gap), ids) | {"ids": ids}


def survey_weights(rng, n_rows, gap):
    return steady(rng, n_rows, gap) | {"weights": rng.lognormal(5, rng.uniform(0.3, 1), n_rows)}


def sorted_by_score(rng, n_rows, gap):
    log = steady(rng, n_rows, gap)
    return reordered(log, np.argsort(log["y_pred"] + rng.random(n_rows)))


def sorted_by_label(rng, n_rows, gap):
    log = steady(rng, n_rows, gap)
    log["y_true"] |= (log["sensitive_features"] == 1) & (rng.random(n_rows) < rng.uniform(0, 0.6))
    return reordered(log, np.argsort(log["y_true"], kind="stable"))


def sorted_within_each_day(rng, n_rows, gap):
    log = steady(rng, n_rows, gap) | {"time": np.arange(n_rows) // rng.integers(20, 2_000)}
    return reordered(log, np.lexsort([log["y_pred"], log["time"]]))


def sorted_by_group_within_each_day(rng, n_rows, gap):
    """People may fill several rows, which the sorting hides."""
    log = (steady if rng.random() < 0.5 else consecutive_repeats)(rng, n_rows, gap)
    log["time"] = np.arange(n_rows) // rng.integers(20, 2_000)
    return reordered(log, np.lexsort([log["y_pred"], log["sensitive_features"], log["time"]]))


def sorted_within_each_branch(rng, n_rows, gap):
    log = steady(rng, n_rows, gap) | {"time": np.arange(n_rows) // rng.integers(200, 2_000)}
    return reordered(log, np.lexsort([log["y_pred"], rng.integers(3, size=n_rows), log["time"]]))


def sorted_by_several_keys(rng, n_rows, gap):
    """By day and branch, and then by group and prediction in either order."""
    log = steady(rng, n_rows, gap) | {"time": np.arange(n_rows) // rng.integers(100, 2_000)}
    inner = rng.permutation([log["y_pred"], log["sensitive_features"]])
    branches = rng.integers(rng.integers(2, 9), size=n_rows)
    return reordered(log, np.lexsort([*inner, branches, log["time"]]))


def paired_audit(rng, n_rows, gap):
    """Each case is put once for each group, and the cases run through a grid again and again."""
    cases, groups = np.divmod(np.arange(n_rows), 2)
    ranks = cases / rng.uniform(5, 200) % 1
    accepted = ranks < rng.uniform(0.3, 0.6) + gap * (groups - 0.5)
    return decide(rng, groups, accepted)


def joint_applications(rng, n_rows, gap):
    """Two partners from different groups get one decision, so the gap lies with the others."""
    joint = rng.random(n_rows) < rng.uniform(0.1, 0.4)
    gaps = gap * ~joint * (1 + joint.mean()) / (1 - joint.mean())
    groups = rng.integers(2, size=n_rows)
    log = _repeated(decide(rng, groups, 0.5 + gaps * (groups - 0.5)), 1 + joint, n_rows)
    cases = np.repeat(np.arange(n_rows), 1 + joint)[:n_rows]
    log["sensitive_features"] ^= np.append(False, cases[1:] == cases[:-1])
    return log


def panel_with_ids(rng, n_rows, gap):
    """The same people in the same order, period after period."""
    people = n_rows // rng.integers(2, 13)
    times, ids = np.divmod(np.arange(n_rows), people)
    return reordered(steady(rng, people, gap), ids) | {"ids": ids, "time": times}


def refusals_left_blank(rng, n_rows, gap):
    """The gap is in the decisions. Blanks for some refusals level the recorded rates."""
    log = steady(rng, n_rows, gap)
    behind, predictions = log["sensitive_features"] == 0, log["y_pred"]
    own, other = predictions[behind].mean(), predictions[~behind].mean()
    blank = rng.random(n_rows) < (1 - own / other) / (1 - own)
    predictions[behind & (predictions == 0) & blank] = np.nan
    return log


def answers_missing_at_random(rng, n_rows, gap):
    log = steady(rng, n_rows, gap)
    log["y_pred"][rng.random(n_rows) < rng.uniform(0, 0.1)] = np.nan
    return log


def group_in_a_batch_of_its_own(rng, n_rows, gap):
    groups, size = rng.integers(2, size=n_rows), round(n_rows * rng.uniform(0.03, 0.18))
    groups[(start := rng.integers(n_rows - size)) : start + size] = 2
    return decide(rng, groups, rng.uniform(0.3, 0.6) - gap * (groups == 2))


def stray_groups(rng, n_rows, gap):
    log = steady(rng, n_rows, gap)
    strays = rng.choice(n_rows, rng.integers(1, 40), replace=False)
    log["sensitive_features"][strays] = 2 + rng.integers(rng.integers(1, 10), size=len(strays))
    return log


def one_of_many_groups_ahead(rng, n_rows, gap):
    groups = rng.integers(rng.integers(5, max(n_rows // 1_000, 6) + 1), size=n_rows)
    return decide(rng, groups, rng.uniform(0.3, 0.5) + gap * (groups == 0))


def quota(rng, n_rows, gap):
    """Whichever group leads in the last rows is accepted less often, by the gap."""
    groups, draws = rng.integers(2, size=n_rows), rng.random(n_rows)
    recent, lead, predictions = deque([0.0] * rng.integers(10, 500)), 0.0, []
    for side, draw in zip((groups - 0.5).tolist(), draws.tolist(), strict=True):
        predictions.append(draw < 0.5 - gap * side * (1 if lead > 0 else -1))
        recent.append((predictions[-1] - 0.5) * side)
        lead += recent[-1] - recent.popleft()
    return decide(rng, groups, np.array(predictions) * 1.0)


def rapid_flips(rng, n_rows, gap):
    groups = rng.integers(2, size=n_rows)
    signs = 1 - 2 * (np.arange(n_rows) // round(np.exp(rng.uniform(*np.log([30, 1_000])))) % 2)
    return decide(rng, groups, 0.5 + gap * signs * (groups - 0.5))


def irregular_flips(rng, n_rows, gap):
    groups = rng.integers(2, size=n_rows)
    flips = rng.random(n_rows) < 1 / np.exp(rng.uniform(*np.log([30, 1_000])))
    return decide(rng, groups, 0.5 + gap * (1 - 2 * (flips.cumsum() % 2)) * (groups - 0.5))


def shifts_with_opposite_gaps(rng, n_rows, gap):
    """The two shifts also differ in length, in the groups' shares and in the common rate."""
    days = np.arange(n_rows) / np.exp(rng.uniform(*np.log([100, 2_000]))) + rng.random()
    shift = np.where(days % 1 < rng.uniform(0.33, 0.67), 1, -1)
    groups = (rng.random(n_rows) < 0.5 + rng.uniform(-0.2, 0.2) * shift) * 1
    rates = 0.45 + shift * (rng.uniform(0, 0.15) + gap * (groups - 0.5))
    return decide(rng, groups, rates, time=np.arange(n_rows))


def bad_stretch(rng, n_rows, gap, rows=1_000):
    """The gap holds for one stretch only."""
    groups = (rng.random(n_rows) < rng.uniform(0.3, 0.5)) * 1
    inside = (np.arange(n_rows) - rng.integers(n_rows - rows)) // rows == 0
    return decide(rng, groups, rng.uniform(0.45, 0.65) - gap * inside * groups)


KINDS = {
    kind.__name__.replace("_", " "): kind
    for kind in (
        cycle_that_hides_a_gap,
        cycle_named_by_within,
        consecutive_repeats,
        long_repeats,
        repeats_that_partly_agree,
        repeats_in_a_cycle,
        scattered_repeats_with_ids,
        survey_weights,
        sorted_by_score,
        sorted_by_label,
        sorted_within_each_day,
        sorted_by_group_within_each_day,
        sorted_within_each_branch,
        sorted_by_several_keys,
        paired_audit,
        joint_applications,
        panel_with_ids,
        refusals_left_blank,
        answers_missing_at_random,
        group_in_a_batch_of_its_own,
        stray_groups,
        one_of_many_groups_ahead,
        quota,
        rapid_flips,
        irregular_flips,
        shifts_with_opposite_gaps,
    )
}
