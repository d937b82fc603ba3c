"""Pure functions on arrays: no files, no network. Intervals are 95% and seeded."""
