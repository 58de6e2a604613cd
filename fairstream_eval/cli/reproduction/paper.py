"""What the paper reports.

Lammers, Hinder, Hammer and Vaquet, "Drift-Aware Evaluation of Fair Stream Learning".
"""

from itertools import pairwise

SWITCH, DEBIASING = "adult-gender-switch", "adult-debiasing"
BOY_SUPPORT, GRADES = "student-boy-support", "student-grade-adjustment"
METRICS = ("demographic_parity", "disparate_impact", "equal_opportunity", "equal_fpr")

# The means of Table 1 as printed, in percentage points, in the order of METRICS.
PRINTED = {
    SWITCH: {
        "full": (3.12, 6.71, 4.98, 4.45),
        "detected": (28.42, 101.99, 74.97, 60.97),
        "ideal": (28.43, 102.13, 75.07, 61.05),
    },
    DEBIASING: {
        "full": (0.19, 0.37, 1.47, 2.14),
        "detected": (3.49, 7.10, 6.55, 5.84),
        "ideal": (3.53, 7.18, 6.57, 5.86),
    },
    BOY_SUPPORT: {
        "full": (1.04, 1.14, 1.03, 2.73),
        "detected": (1.04, 1.14, 1.03, 2.73),
        "ideal": (2.07, 2.26, 2.06, 3.67),
    },
    GRADES: {
        "full": (0.74, 0.86, 0.91, 1.32),
        "detected": (2.40, 2.82, 3.08, 3.86),
        "ideal": (2.40, 2.81, 3.08, 3.85),
    },
}
STREAMS = tuple(PRINTED)


def decoded(stream: str, segmentation: str) -> list[float]:
    """Each metric's own mean, if each printed figure is the mean of the metrics so far.

    That reading is our inference, and not the authors' statement.
    """
    sums = [count * mean for count, mean in enumerate(PRINTED[stream][segmentation], 1)]
    return [later - earlier for earlier, later in pairwise([0, *sums])]
