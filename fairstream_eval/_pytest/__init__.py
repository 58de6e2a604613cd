"""The pytest plugin proper. `plugin` loads it only when a run asks for it."""
