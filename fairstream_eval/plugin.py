"""The pytest entry point: options only."""
