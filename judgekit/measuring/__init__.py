"""Levels against labels: agreement, grades, raters and pass rates. Nothing is stored here."""
