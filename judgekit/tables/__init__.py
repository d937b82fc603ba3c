"""CSV, xlsx and JSON tables, in and out."""
