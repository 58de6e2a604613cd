"""From a user's labels, predictions and groups to a checked trace."""

from fairstream_eval.encoding.arrays import trace_from_arrays
from fairstream_eval.encoding.checks import MissingGroups, build_trace

__all__ = ["MissingGroups", "build_trace", "trace_from_arrays"]
