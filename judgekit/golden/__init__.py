"""The golden set on disk: its rubric, cases, draws and labels."""
