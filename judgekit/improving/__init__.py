"""Comparing judges, and making a better one."""
