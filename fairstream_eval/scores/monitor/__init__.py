"""An alarm for a live stream, which keeps its error rate however often it is looked at."""
