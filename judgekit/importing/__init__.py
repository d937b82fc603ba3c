"""Filling a set: from tables, exports, draws and sheets."""
