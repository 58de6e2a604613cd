"""Ways to cut a stream into segments: one search, and the costs that it minimises."""
