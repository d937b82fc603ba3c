"""Holding a run against the labels, and writing its certificate."""
