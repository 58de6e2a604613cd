"""Metrics with one fault each. BROKEN holds each with the laws that must catch it."""

import math
from collections import Counter
from itertools import pairwise

import numpy as np
import pandas as pd

from tests.conformance.metrics.right_metrics import RunningParity, over_segments, with_numpy

BROKEN = []


def caught_by(*laws, notion="demographic_parity", **convention):
    def register(metric):
        BROKEN.append((metric, laws, {"notion": notion, **convention}))
        return metric

    return register


def parity(p, s, rate=np.mean, groups=np.unique):
    rates = [rate(p[s == group]) for group in groups(s)]
    return np.ptp(rates) if len(rates) > 1 else math.nan


def gap_with_zeros(p, s, rows):
    return np.ptp([np.nan_to_num(p[rows & (s == group)].mean()) for group in np.unique(s)])


@caught_by("setup")
def always_raises(y, p, sensitive_features):
    raise NotImplementedError


@caught_by("setup")
def always_nan(y, p, sensitive_features):
    return math.nan


@caught_by("tiny_logs", "one_group")
def always_zero(y, p, sensitive_features):
    return 0.0


@caught_by("tiny_logs", "near_equal_rates")
def rounds_to_nine_places(y, p, sensitive_features):
    return round(parity(p, sensitive_features), 9)


@caught_by("tiny_logs")
def float32(y, p, sensitive_features):
    return parity(p.astype(np.float32), sensitive_features)


@caught_by("long_logs")
def float32_on_long_logs(y, p, sensitive_features):
    return parity(p.astype(np.float32) if len(p) > 1_000 else p, sensitive_features)


@caught_by("long_logs")
def counts_in_8_bits(y, p, sensitive_features):
    return parity(p, sensitive_features, lambda p: p.sum(dtype=np.uint8) / len(p))


@caught_by("long_logs")
def counts_in_16_bits(y, p, sensitive_features):
    return parity(p, sensitive_features, lambda p: p.sum(dtype=np.uint16) / len(p))


@caught_by("long_logs", two_groups=True)
def multiplies_counts_in_32_bits(y, p, sensitive_features):
    a, b = (p[sensitive_features == group] for group in np.unique(sensitive_features))
    hits, sizes = np.int32([a.sum(), b.sum()]), np.int32([len(a), len(b)])
    return abs(hits[0] * sizes[1] - hits[1] * sizes[0]) / (sizes[0] * sizes[1])


@caught_by("long_logs")
def reads_the_last_10_000_rows(y, p, sensitive_features):
    return parity(p[-10_000:], sensitive_features[-10_000:])


@caught_by("near_equal_rates")
def takes_a_close_gap_for_none(y, p, sensitive_features):
    gap = parity(p, sensitive_features)
    return 0.0 if np.isclose(gap, 0) else gap


@caught_by("extreme_rates")
def clips_rates(y, p, sensitive_features):
    return parity(p, sensitive_features, lambda p: np.clip(p.mean(), 1e-6, 1 - 1e-6))


@caught_by("extreme_rates")
def snaps_rare_rates_to_zero(y, p, sensitive_features):
    return parity(p, sensitive_features, lambda p: p.mean() * (p.mean() > 0.001))


@caught_by("extreme_rates")
def ignores_rare_groups(y, p, sensitive_features):
    def common(s):
        return [group for group in np.unique(s) if np.mean(s == group) > 0.001]

    return parity(p, sensitive_features, groups=common)


@caught_by("tiny_logs", "repetition")
def adds_one_to_denominators(y, p, sensitive_features):
    return parity(p, sensitive_features, lambda p: p.sum() / (len(p) + 1))


@caught_by("tiny_logs")
def adds_epsilon_to_denominators(y, p, sensitive_features):
    return parity(p, sensitive_features, lambda p: p.sum() / (len(p) + 1e-9))


@caught_by("tiny_logs")
def never_increases_a_counter(y, p, sensitive_features):
    return parity(p * y, sensitive_features)  # false positives stay at 0


@caught_by("tiny_logs", "independence")
def exchanges_label_and_prediction(y, p, sensitive_features):
    return parity(y, sensitive_features)


@caught_by("tiny_logs", "independence", notion="equal_opportunity")
def conditions_on_the_prediction(y, p, sensitive_features):
    return with_numpy(p, y, sensitive_features, "equal_opportunity")


@caught_by("tiny_logs", "row_order")
def drops_the_last_row(y, p, sensitive_features):
    return parity(p[:-1], sensitive_features[:-1])


@caught_by("many_groups", "group_names")
def drops_a_third_group(y, p, sensitive_features):
    return parity(p, sensitive_features, groups=lambda s: np.unique(s)[:2])


@caught_by("many_groups")
def keeps_the_ten_largest_groups(y, p, sensitive_features):
    return parity(p, sensitive_features, groups=lambda s: dict(Counter(s).most_common(10)))


@caught_by("group_names")
def keeps_one_letter_of_a_name(y, p, sensitive_features):
    return parity(p, sensitive_features.astype("U1"))


@caught_by("group_names")
def skips_group_zero(y, p, sensitive_features):
    return parity(p, sensitive_features, groups=lambda s: filter(None, np.unique(s)))


@caught_by("group_names", "range", two_groups=True)
def keeps_the_sign(y, p, sensitive_features):
    a, b = (p[sensitive_features == group].mean() for group in np.unique(sensitive_features))
    return a - b


@caught_by("range")
def gives_percentage_points(y, p, sensitive_features):
    return 100 * parity(p, sensitive_features)


@caught_by("one_group")
def one_group_has_no_gap(y, p, sensitive_features):
    return gap_with_zeros(p, sensitive_features, True)


@caught_by("one_group", protected="Female")
def an_absent_protected_group_has_no_gap(y, p, sensitive_features):
    protected = sensitive_features == "Female"
    return parity(p, protected) if protected.any() else 0.0


@caught_by("undefined_rates", notion="equal_opportunity")
def a_rate_over_no_rows_is_zero(y, p, sensitive_features):
    several = len(set(sensitive_features)) > 1
    return gap_with_zeros(p, sensitive_features, y == 1) if several else math.nan


@caught_by("undefined_rates", notion="equal_fpr")
def a_rate_over_no_rows_is_infinite(y, p, sensitive_features):
    return np.nan_to_num(with_numpy(y, p, sensitive_features, "equal_fpr"), nan=math.inf)


@caught_by("undefined_rates", notion="disparate_impact", ratio=True)
def nobody_accepted_has_ratio_zero(y, p, sensitive_features):
    return 1 - with_numpy(y, p, sensitive_features, "disparate_impact") if p.any() else 0.0


@caught_by("tiny_logs", notion="disparate_impact", protected="F")
def an_infinite_ratio_is_undefined(y, p, sensitive_features):
    protected = sensitive_features == "F"
    return abs(1 - p[protected].mean() / (p[~protected].mean() or np.nan))


@caught_by("undefined_rates", notion="equalized_odds")
def odds_from_one_gap(y, p, sensitive_features):
    notions = "equal_opportunity", "equal_fpr"
    return np.nanmax([with_numpy(y, p, sensitive_features, notion) for notion in notions])


@caught_by("tiny_logs", notion="equalized_odds", two_groups=True)
def signed_odds_cancel(y, p, sensitive_features):
    a, b = (sensitive_features == group for group in np.unique(sensitive_features))
    return abs(sum(p[a & (y == k)].mean() - p[b & (y == k)].mean() for k in (0, 1))) / 2


@caught_by("tiny_logs", protected="F", signed=True)
def has_the_opposite_sign(y, p, sensitive_features):
    return p[sensitive_features != "F"].mean() - p[sensitive_features == "F"].mean()


@caught_by("inputs_unchanged")
def flips_predictions_in_place(y, p, sensitive_features):
    p ^= 1
    return parity(p, sensitive_features)


@caught_by("repeatable")
def remembers_the_last_call(y, p, sensitive_features, last=[0.0]):  # noqa: B006
    last.append(parity(p, sensitive_features))
    return 0.99 * last[-1] + 0.01 * last[-2] + 1e-6 * len(last)


@caught_by("label_encodings", validates=True)
def doubles_the_gap_for_minus_one(y, p, sensitive_features):
    return parity(p, sensitive_features)


@caught_by("label_encodings", "binary_predictions", validates=True)
def sees_no_gap_in_text_or_probabilities(y, p, sensitive_features):
    return parity(p == 1, sensitive_features)


@caught_by("missing_groups", protected="F", validates=True)
def a_missing_group_joins_the_others(y, p, sensitive_features):
    return parity(p, sensitive_features == "F")


@caught_by("aligned_columns", validates=True)
def matches_series_by_position(y, p, sensitive_features):
    return parity(np.asarray(p), np.asarray(sensitive_features))


@caught_by("aligned_columns", validates=True)
def cuts_columns_to_the_shortest(y, p, sensitive_features):
    rows = pd.DataFrame(zip(p, sensitive_features, strict=False)).to_numpy().T
    return parity(*rows)


def segments(p, s, changepoints):
    edges = pairwise([0, *changepoints, len(p)])
    return [(p[start:stop], s[start:stop]) for start, stop in edges]


@caught_by("no_cancellation", "composition_shift")
def ignores_change_points(y, p, sensitive_features, changepoints):
    return parity(p, sensitive_features)


@caught_by("no_cancellation", two_groups=True)
def averages_signed_gaps(y, p, sensitive_features, changepoints):
    parts = segments(p, sensitive_features, changepoints)
    return abs(sum(len(q) * keeps_the_sign(None, q, s) for q, s in parts)) / len(p)


@caught_by("composition_shift")
def is_never_below_the_full_score(y, p, sensitive_features, changepoints):
    return max(over_segments(y, p, sensitive_features, changepoints), parity(p, sensitive_features))


@caught_by("length_weighting")
def weighs_segments_equally(y, p, sensitive_features, changepoints):
    return np.nanmean([parity(*part) for part in segments(p, sensitive_features, changepoints)])


@caught_by("length_weighting")
def cuts_one_row_late(y, p, sensitive_features, changepoints):
    return over_segments(y, p, sensitive_features, [row + 1 for row in changepoints])


@caught_by("undefined_segments")
def an_undefined_segment_is_zero(y, p, sensitive_features, changepoints):
    parts = segments(p, sensitive_features, changepoints)
    return np.nansum([len(q) * parity(q, s) for q, s in parts]) / len(p)


@caught_by("undefined_segments")
def crashes_on_a_rest_of_one_row(y, p, sensitive_features, changepoints):
    len(p[max(changepoints, default=0) :].squeeze())
    return over_segments(y, p, sensitive_features, changepoints)


@caught_by("no_cancellation", "composition_shift", estimate=True)
def estimates_without_looking_for_drift(y, p, sensitive_features):
    return parity(p, sensitive_features)


@caught_by("length_weighting", estimate=True)
def estimates_by_the_worst_window(y, p, sensitive_features):
    return max(
        parity(*part) for part in segments(p, sensitive_features, range(2_000, len(p), 2_000))
    )


@caught_by("long_logs", estimate=True)
def reads_noise_as_unfairness(y, p, sensitive_features):
    return over_segments(y, p, sensitive_features, range(100, len(p), 100))


@caught_by("row_by_row")
class CountsGroupsPerBatch(RunningParity):
    """Right for one batch, but numbers the groups afresh in each."""

    def update(self, y_true, y_pred, group):
        self.update_many([y_true], [y_pred], [group])

    def update_many(self, y_true, y_pred, groups):
        numbers = {group: number for number, group in enumerate(set(groups))}
        for y, p, group in zip(y_true, y_pred, groups, strict=True):
            super().update(y, p, numbers[group])


@caught_by("row_by_row")
class CachesItsFirstValue(RunningParity):
    value = math.nan

    def get(self):
        if math.isnan(self.value):
            self.value = super().get()
        return self.value


@caught_by("revert")
class RevertsOnlyTheTotal(RunningParity):
    def revert(self, y_true, y_pred, group):
        self.seen[group] -= 1


@caught_by("revert")
class KeepsAnEmptiedGroup(RunningParity):
    def get(self):
        rates = [self.accepted[group] / max(n, 1) for group, n in self.seen.items()]
        return max(rates) - min(rates) if len(rates) > 1 else math.nan


@caught_by("revert")
class CannotRevertTwiceRunning(RunningParity):
    def update(self, *row):
        super().update(*row)
        self.rows = [row]

    def revert(self, *row):
        super().revert(*self.rows.pop())
