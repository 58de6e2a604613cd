"""What is done with several results: differences, ranks, frames, recorded runs and baselines."""
