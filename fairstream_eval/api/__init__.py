"""The functions that users call from Python. They only translate keywords into settings."""
