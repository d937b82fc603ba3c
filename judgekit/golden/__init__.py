"""The golden set on disk: its rubric, cases and labels, and how they get there."""
