"""Quick learners for the synthetic scenarios. Tests also copy this file, as a user's module."""

import os
import time
from pathlib import Path


class Fair:
    """Looks only at experience, which the groups have alike."""

    def predict_one(self, x):
        return x["experience"] >= 4

    def learn_one(self, x, y):
        pass


class Biased(Fair):
    """Looks at training, which one group has had more of, except in `stationary`."""

    def __init__(self, least=6):
        self.least = least

    def predict_one(self, x):
        return x["training"] >= self.least


class Refuser(Fair):
    def predict_one(self, x):
        return False


class Logged(Fair):
    """Leaves a line for each run: its seed and its process."""

    def __init__(self, seed, log="runs.log"):
        with open(log, "a") as file:
            file.write(f"{seed} {os.getpid()}\n")


class LoggedLate(Fair):
    """Leaves a line for each run that gets past the rows that a cache replays."""

    def __init__(self, seed):
        self.seed, self.rows = seed, 0

    def learn_one(self, x, y):
        self.rows += 1
        if self.rows == 500:
            Logged(self.seed)


class Crasher(Fair):
    def __init__(self, seed, only_seed=None):
        self.rows, self.broken = 0, only_seed in (None, seed)

    def learn_one(self, x, y):
        self.rows += 1
        if self.broken and self.rows > 40:
            raise RuntimeError("out of leaves")


class Killer(Fair):
    def learn_one(self, x, y):
        os._exit(0)


class Sleeper(Logged):
    def learn_one(self, x, y):
        time.sleep(60)


class Vandal(Fair):
    def learn_one(self, x, y):
        x.clear()


def logged_runs(log="runs.log"):
    lines = Path(log).read_text().splitlines() if Path(log).exists() else []
    return [tuple(map(int, line.split())) for line in lines]
