"""The laws for stream learners."""
