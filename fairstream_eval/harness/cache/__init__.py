"""Finished runs in a folder, and how to tell that nothing which decided them has changed."""
