"""Learners on scenarios over seeds, in this process or in others, from a plan to an outcome."""

from fairstream_eval.evaluation.plan import DEFAULT_SEEDS, Plan, check_names, seed_cap
from fairstream_eval.evaluation.schedule import Schedule
from fairstream_eval.evaluation.score_options import ScoreOptions

__all__ = ["DEFAULT_SEEDS", "Plan", "Schedule", "ScoreOptions", "check_names", "seed_cap"]
