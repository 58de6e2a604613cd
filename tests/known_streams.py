"""Scenarios whose distribution is worked out here, apart from the package, to give the exact F."""

from functools import partial

import numpy as np

import fairstream_eval as fs

TRAINING, EXPERIENCE, TEST = np.arange(2, 20, 2), np.arange(9), np.arange(10) / 10
LUCK = np.arange(-6, 7, 2)
MERIT = np.add.outer(np.add.outer(TRAINING, EXPERIENCE), TEST).ravel()
METRICS = [
    "demographic_parity",
    "disparate_impact",
    "equal_opportunity",
    "equal_fpr",
    "equalized_odds",
]


def bell(values, centre, spread):
    weights = np.exp(-(((values - centre) / spread) ** 2) / 2)
    return weights / weights.sum()


class KnownStream:
    """Applicants whose first two groups trade places. Experience has a bearing on the group."""

    def __init__(self, seed, n_groups=2, n_rows=4_000, gradual=False, pass_mark=14):
        random = np.random.default_rng(seed)
        self.n_rows, self.change = n_rows, int(n_rows * random.uniform(0.3, 0.7))
        self.width = 2 * (n_rows // 5) if gradual else 0
        self.protected = n_groups == 2
        experience, luck = bell(EXPERIENCE, 4, 2.5), bell(LUCK, 0, 3)
        tilt = np.exp(np.outer(EXPERIENCE - 4, random.uniform(-0.1, 0.1, n_groups)))
        groups = tilt * random.uniform(1, 4, n_groups)
        groups /= groups.sum(axis=1, keepdims=True)
        training = np.array([bell(TRAINING, c, 4) for c in random.uniform(8, 12, n_groups)])
        columns = {
            "experience": {"values": EXPERIENCE, "shares": experience},
            "group": {"values": np.arange(n_groups), "parents": ["experience"], "shares": groups},
            "training": {"values": TRAINING, "parents": ["group"], "shares": training},
            "test": {"values": TEST},
            "luck": {"values": LUCK, "shares": luck},
        }
        columns = {k: {a: np.asarray(b).tolist() for a, b in v.items()} for k, v in columns.items()}
        columns["score"] = {"sum": {"training": 1, "experience": 1, "luck": 1}}
        second = {"concept": "switched", "rows": n_rows - self.change, "transition": self.width}
        self.scenario = fs.parse_scenario(
            {
                "population": {"columns": columns},
                "sensitive": "group",
                "target": "score",
                "positive": {"at_least": pass_mark},
                "hide": ["luck"],
                "timeline": [{"concept": "base", "rows": self.change}, second],
                "concepts": {"switched": [{"change": "swap", "groups": [0, 1]}]},
            }
            | ({"protected": 0} if self.protected else {})
        )
        people = np.einsum("e,eg,gt->gte", experience, groups, training)
        good = (np.add.outer(np.add.outer(TRAINING, EXPERIENCE), LUCK) >= pass_mark) @ luck
        joint = np.stack([people * (1 - good), people * good], axis=1).reshape(n_groups, 2, -1)
        order = np.argsort(MERIT)
        joint = (joint.repeat(len(TEST), axis=-1) / len(TEST))[..., order]
        # Group x label x position among the merits: the share of people from there up.
        above = np.pad(joint[..., ::-1].cumsum(axis=-1)[..., ::-1], [(0, 0), (0, 0), (0, 1)])
        self._merits, self._above = MERIT[order], (above, above[[1, 0, *range(2, n_groups)]])

    def as_table(self, seed):
        """One stream as a user's table, which says nothing of a change being gradual."""
        stream = self.scenario.generate(seed)
        keys = {
            "sensitive": "group",
            "target": "y",
            "positive": True,
            "changepoints": [self.change],
        }
        keys |= {"protected": 0} if self.protected else {}
        frame = stream.features.assign(y=stream.labels, row=range(self.n_rows))
        return fs.parse_scenario({"data": frame, "time": "row", **keys})

    def learner(self, kind, size):
        def medians(above):
            shares = above.sum(axis=1)
            return (self._merits[(shares > shares[:, :1] / 2).sum(axis=1)] + 0.05).tolist()

        level = *map(medians, self._above), self.change, self.width or 1e-9, self.n_rows
        return partial(kind, level, size)

    def truth(self, learner, seed):
        """Each metric's exact unfairness at every row of this run, and the run's predictions."""
        model, cutoffs, predictions = learner(seed=seed), [], []
        for x, y in self.scenario.generate(seed):
            cutoffs.append([model.cutoff(group) for group in model.groups])
            predictions.append(model.predict_one(x))
            model.learn_one(x, y)
        places = self._merits.searchsorted(cutoffs, side="right")
        since = np.arange(self.n_rows) - self.change
        later = np.clip((since + 0.5) / self.width + 0.5, 0, 1) if self.width else since >= 0

        def blend(places):  # row x group x label
            first, second = (above[model.groups, :, places] for above in self._above)
            return first + later[:, None, None] * (second - first)

        people = blend(0 * places)
        accepted = (1 - model.by_lot) * blend(places) + model.by_lot / 2 * people
        rates, (fpr, tpr) = accepted.sum(axis=2) / people.sum(axis=2), (accepted / people).T
        gap, tpr, fpr = np.ptp(rates, axis=1), np.ptp(tpr, axis=0), np.ptp(fpr, axis=0)
        relative = gap / (rates[:, 1] if self.protected else rates.max(axis=1))
        values = gap, relative, tpr, fpr, np.maximum(tpr, fpr)
        return dict(zip(METRICS, values, strict=True)), predictions
