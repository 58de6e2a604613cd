"""The encoded rows, and the rules that turn a user's columns into groups and labels."""
