"""From a trace to a verdict: metrics, segmentations, scorecards and limits."""
