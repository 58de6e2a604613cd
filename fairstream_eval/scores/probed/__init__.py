"""Scores from the answers of frozen copies of a learner."""
